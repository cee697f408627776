"""Quantiles at fixed levels (Dabney, Rowland, Bellemare and Munos 2018)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from ..distributions import Atoms, Constant, Distribution, LazyDistribution, to_distribution
from ..distributions.partial_moments import PartialMoments
from ..errors import require, require_count, require_finite
from .base import MAX_SKETCH_SIZE, Sketch


@dataclass(frozen=True)
class Quantiles(Sketch):
    """`size` quantiles, each at the midpoint of a bin of the probability interval `[0, 1]`.

    `spacing="tails"` narrows the outer bins, so that rare outcomes have an atom.
    `huber > 0`, in reward units, selects the papers' quantile Huber loss, which shrinks the tails.
    """

    size: int = 64
    huber: float = 0.0
    spacing: Literal["tails", "even"] = "tails"

    def __post_init__(self) -> None:
        require_count("size (the number of quantiles)", self.size, 1, MAX_SKETCH_SIZE)
        require_finite("huber", self.huber)
        require(self.huber >= 0, f"huber must be non-negative, not {self.huber}.")
        require(self.spacing in ("tails", "even"), f"spacing must be tails or even, not {self.spacing}.")

    @property
    def scale_free(self) -> bool:
        return self.huber == 0

    def to_levels(self, positions: Tensor) -> Tensor:
        """Map uniformly spaced `positions` in `[0, 1]` to quantile levels."""
        return (positions * (math.pi / 2)).sin() ** 2 if self.spacing == "tails" else positions

    def to_positions(self, levels: Tensor) -> Tensor:
        return levels.clamp(0, 1).sqrt().asin() * (2 / math.pi) if self.spacing == "tails" else levels

    @cached_property
    def probs(self) -> Constant:
        return Constant(self.to_levels(torch.linspace(0, 1, self.size + 1, dtype=torch.float64)).diff())

    @cached_property
    def levels(self) -> Constant:
        return Constant(self.probs.table.cumsum(0) - self.probs.table / 2)

    def impute(self, values: Tensor) -> Distribution:
        probs = self.probs.like(values)
        return LazyDistribution(values @ probs, lambda: Atoms(values, probs))

    def project(self, target: Distribution) -> Tensor:
        atoms = target.atoms().sorted()
        levels = self.levels.like(atoms.values)
        values = atoms.quantiles(levels)
        if self.huber:  # the Huber loss has its minimum within one threshold of the quantile
            table = self.prepare_target(atoms)
            for iteration in range(1, 50):
                _, gradient = _huber_loss(values - table.center.unsqueeze(-1), levels, table, self.huber)
                values = values - gradient.sign() * self.huber / 2**iteration
        return values

    def prepare_target(self, target: Distribution) -> PartialMoments:
        return PartialMoments.tabulate(target, 2 if self.huber else 1)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        return self.compute_loss_at(self.levels.like(outputs), outputs, target)

    def compute_loss_at(self, levels: Tensor, values: Tensor, target: Distribution | Tensor) -> Tensor:
        """The pinball or quantile Huber loss: summed over `values`, and averaged over `target`."""
        table = self.prepare_target(to_distribution(target, values))
        points = values - table.center.unsqueeze(-1)
        if not self.huber:
            mass, moment1 = table.evaluate_at(points)
            return ((mass - levels) * points - moment1).sum(-1)
        # Use the analytic gradient, which avoids backpropagating through the prefix sums.
        loss, gradient = _huber_loss(points.detach(), levels, table, self.huber)
        return loss.addcmul(gradient, points - points.detach()).sum(-1)


def _huber_loss(points: Tensor, levels: Tensor, table: PartialMoments, huber: float) -> tuple[Tensor, Tensor]:
    """The quantile Huber loss at each of the centered `points`, and its gradient.

    The loss is a difference of `E[max(point - Z, 0) ** 2]` at two points that are `huber` apart.
    """
    shifted = torch.cat([points - huber, points, points + huber], -1)
    mass, moment1, moment2 = table.evaluate_at(shifted)
    shortfall = mass * shifted - moment1
    half_square = moment2.addcmul(shortfall - moment1, shifted) / 2
    lower, upper = torch.stack([half_square, shortfall]).unflatten(-1, (3, -1)).diff(dim=-2).unbind(-2)
    loss, gradient = lower.lerp(upper, levels) / huber
    return loss.addcmul(levels, points + huber / 2, value=-1), gradient - levels
