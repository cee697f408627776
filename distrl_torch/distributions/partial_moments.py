"""A table of partial moments, from which asymmetric losses take `O(N log N)` time instead of `O(N ** 2)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .atoms import Atoms, compute_prefix_sums
from .base import Distribution, Number


@dataclass(frozen=True, eq=False)
class PartialMoments(Distribution):
    """`sums`, `[..., order + 1, N + 1]`, accumulates `probs * values ** k` over the sorted `centered` atoms.

    The mean, `center`, is subtracted first, or the sums would cancel in float32.
    """

    center: Tensor
    centered: Atoms
    sums: Tensor

    @classmethod
    def tabulate(cls, target: Distribution, order: int) -> PartialMoments:
        if isinstance(target, cls) and target.sums.shape[-2] == order + 1:
            return target
        centered = target.atoms().subtract(center := target.mean()).sorted()
        terms = [centered.probs]
        for _ in range(order):
            terms.append(terms[-1] * centered.values)
        return cls(center, centered, compute_prefix_sums(torch.stack(terms, -2)))

    def evaluate_at(self, points: Tensor) -> tuple[Tensor, ...]:
        """`E[X ** k; X < point]` of the centered `X` for each order `k`, shaped like `points`, `[..., M]`."""
        indices = torch.searchsorted(self.centered.values, points.detach().contiguous()).unsqueeze(-2)
        return self.sums.gather(-1, indices.expand(*self.sums.shape[:-1], -1)).unbind(-2)

    def mean(self) -> Tensor:
        return self.center

    def atoms(self) -> Atoms:
        return self.centered.subtract(-self.center)

    def affine(self, shift: Number, scale: Number) -> Atoms:
        return self.atoms().affine(shift, scale)

    def __getitem__(self, index: Any) -> PartialMoments:
        return PartialMoments(self.center[index], self.centered[index], self.sums[index])
