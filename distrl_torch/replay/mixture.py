"""Batches that are drawn from a dataset and from the agent's own replay."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..specs import Batch, map_arrays
from .buffer import ReplayBuffer
from .view import ReplayView


@dataclass(frozen=True)
class ReplayMixture(ReplayView):
    """`dataset_fraction` of each batch is from `dataset`, as in RLPD (Ball et al. 2023). Both are uniform."""

    dataset: ReplayBuffer
    dataset_fraction: float

    def sample(self, count: int) -> tuple[Tensor, Batch]:
        """In random order, since one sample may be split among several updates."""
        dataset_count = min(max(round(self.dataset_fraction * count), 1), count - 1)
        (first, own), (second, logged) = (
            self.replay.sample(count - dataset_count),
            self.dataset.sample(dataset_count),
        )
        order = torch.rand(count, device=first.device).argsort()

        def merge(*parts: Tensor) -> Tensor:
            return torch.cat(parts).index_select(0, order)

        return merge(first, second), map_arrays(merge, own, logged)
