"""Constant tensors, cached per device and dtype."""

import torch
from torch import Tensor


class Constant:
    """A float64 tensor. `like` caches each conversion, so that none runs during CUDA graph capture."""

    def __init__(self, table: Tensor) -> None:
        self.table = table
        self._cache: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        key = other.device, other.dtype
        if key not in self._cache:
            with torch.inference_mode(False):
                self._cache[key] = self.table.to(*key)
        return self._cache[key]
