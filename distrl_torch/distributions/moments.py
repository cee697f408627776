"""Distributions represented by their first moments."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import require
from .atoms import Atoms
from .base import Distribution, Number
from .constant import Constant

MAX_SKEW = 100.0
NEWTON_ITERATIONS = 12
_EDGES = torch.special.ndtr(torch.linspace(-4, 4, 130, dtype=torch.float64))
_PROBS = Constant(_EDGES.diff() / _EDGES.diff().sum())
_NORMAL_QUANTILES = Constant(torch.special.ndtri((_EDGES[1:] + _EDGES[:-1]) / 2))


@dataclass(frozen=True, eq=False)
class FromMoments(Distribution):
    """`center + scale * X`, where `X` has mean 0 and the moments `central`, of orders 2, 3, ...

    `scale` is stored separately so that fourth powers of returns do not overflow or underflow.
    """

    center: Tensor
    central: tuple[Tensor, ...]
    scale: Number = 1.0

    def mean(self) -> Tensor:
        return self.center

    def affine(self, shift: Number, scale: Number) -> FromMoments:
        return FromMoments(shift + scale * self.center, self.central, scale * self.scale)

    def __getitem__(self, index: Any) -> FromMoments:
        scale = self.scale.expand_as(self.center)[index] if isinstance(self.scale, Tensor) else self.scale
        return FromMoments(self.center[index], tuple(moment[index] for moment in self.central), scale)

    def moment(self, order: int, about: Number = 0.0) -> Tensor:
        """By the binomial expansion (Bellemare, Dabney and Rowland 2023, equation 8.16)."""
        max_order = len(self.central) + 1
        require(order <= max_order, f"Only {max_order} moment(s) are stored: use Moments({order}).")
        offset = self.center - about
        total = offset**order
        for k, moment in enumerate(self.central[: max(order - 1, 0)], 2):
            total = total + math.comb(order, k) * self.scale**k * moment * offset ** (order - k)
        return total

    def mix(self, weights: Tensor) -> FromMoments:
        mean = (weights * self.center).sum(-1, keepdim=True)
        orders = range(2, len(self.central) + 2)
        central = tuple((weights * self.moment(order, mean)).sum(-1) for order in orders)
        return FromMoments(mean.squeeze(-1), central)

    def atoms(self) -> Atoms:
        """Impute a normal distribution or, with moments of order 3 and 4, a mixture of two."""
        require(self.central, "The mean head predicts no distribution: choose another head.")
        variance, *higher_moments = (moment.unsqueeze(-1) for moment in self.central)
        atoms = Atoms(_NORMAL_QUANTILES.like(variance), _PROBS.like(variance), ordered=True)
        if higher_moments:
            tiny = torch.finfo(variance.dtype).tiny
            skew = (higher_moments[0] / (variance**1.5).clamp_min(tiny)).clamp(-MAX_SKEW, MAX_SKEW)
            excess_kurtosis = 1.5 * skew**2  # that of a gamma distribution
            if higher_moments[1:]:
                excess_kurtosis = (higher_moments[1] / (variance**2).clamp_min(tiny) - 3).clamp_max(
                    MAX_SKEW**3
                )
            atoms = _match_normal_mixture(atoms, skew, excess_kurtosis.maximum(skew**2 - 2))
        factor = self.scale * self.central[0].sqrt() / atoms.std()
        return atoms.affine(self.center - factor * atoms.mean(), factor)


def _match_normal_mixture(normal: Atoms, skew: Tensor, excess_kurtosis: Tensor) -> Atoms:
    """The sum of a two-point variable of variance `v` and a normal one of variance `1 - v`.

    Cumulants add, and a normal has none above order 2. So `v` is the root in `[0, 1]` of
    `2 v ** 3 + excess_kurtosis * v - skew ** 2`, which is convex there.
    """
    v = torch.ones_like(skew)
    for _ in range(NEWTON_ITERATIONS):
        v = (4 * v**3 + skew**2) / (6 * v**2 + excess_kurtosis)
    v = v.clamp(1e-6, 1.0)
    # The two points have the product `-v` and the sum `skew / v`.
    far = ((skew / v).abs() + ((skew / v) ** 2 + 4 * v).sqrt()) / 2
    near, sign, noise = v / far, torch.where(skew < 0, -1.0, 1.0), (1 - v).sqrt() * normal.values
    values = torch.cat([noise + sign * far, noise - sign * near], -1)
    return Atoms(values, torch.cat([near * normal.probs, far * normal.probs], -1) / (near + far))
