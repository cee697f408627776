"""Sums of the diagnostics that the log reports as means since its last row."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class MetricSums:
    """Those of the updates stay on the device, and those of the environments' `info` on the host."""

    def __init__(self, device: torch.device) -> None:
        self.update_sums, self.one = torch.zeros(4, device=device), torch.ones((), device=device)
        self.info_sums: dict[str, list[float]] = {}

    def add_update(self, values: Tensor, weights: Tensor, gradient_norm: Tensor) -> None:
        """In place, so that a graph can replay it."""
        self.update_sums.add_(torch.stack([values @ weights, weights.sum(), gradient_norm, self.one]))

    def add_info(self, values: Iterable[tuple[str, float]]) -> None:
        for name, value in values:
            total, count = self.info_sums.get(name, (0.0, 0))
            self.info_sums[name] = [total + value, count + 1]

    def pop_means(self) -> dict[str, float]:
        sums = self.update_sums.tolist()
        pairs = {"predicted_value": sums[:2], "gradient_norm": sums[2:]} | self.info_sums
        self.update_sums.zero_()
        self.info_sums = {}
        return {name: total / count for name, (total, count) in pairs.items() if count}

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.update_sums, "info": self.info_sums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.update_sums.copy_(state["updates"])
        self.info_sums = dict(state["info"])
