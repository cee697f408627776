"""Expectiles (Rowland et al. 2019), imputed in closed form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..distributions import Atoms, Constant, Distribution, LazyDistribution, to_distribution
from ..distributions.partial_moments import PartialMoments
from ..errors import require, require_count
from .base import MAX_SKETCH_SIZE, Sketch


@dataclass(frozen=True)
class Expectiles(Sketch):
    """`size` expectiles. `size` is odd, so that the middle expectile is the mean.

    `spacing="tails"` spaces the levels uniformly in logit space: from -6 to 6 at the default size or more.
    """

    size: int = 31
    spacing: Literal["tails", "even"] = "tails"

    def __post_init__(self) -> None:
        require_count("size (the number of expectiles)", self.size, 3, MAX_SKETCH_SIZE)
        require(self.size % 2, f"size must be odd, not {self.size}: try {self.size + 1}.")
        require(self.spacing in ("tails", "even"), f"spacing must be tails or even, not {self.spacing}.")

    @cached_property
    def levels(self) -> Constant:
        if self.spacing == "even":
            return Constant((torch.arange(self.size, dtype=torch.float64) + 0.5) / self.size)
        max_logit = min(1.1 * self.size**0.5, 6)  # a wider range overestimates the variance at small sizes
        return Constant(torch.linspace(-max_logit, max_logit, self.size, dtype=torch.float64).sigmoid())

    @cached_property
    def _shortfall_factors(self) -> Constant:
        levels = self._drop_mean(self.levels.table)
        return Constant(levels / (2 * levels - 1))

    @cached_property
    def _loss_weights(self) -> Constant:
        """Loss weights that equalize the curvature, which is lower at extreme levels."""
        levels = self.levels.table
        return Constant((4 * levels * (1 - levels)) ** -0.5)

    def _drop_mean(self, values: Tensor) -> Tensor:
        middle = self.size // 2
        return torch.cat([values[..., :middle], values[..., middle + 1 :]], -1)

    def project(self, target: Distribution) -> Tensor:
        atoms = target.atoms()
        return atoms.expectiles(self.levels.like(atoms.values))

    def impute(self, values: Tensor) -> Distribution:
        mean = values[..., self.size // 2]
        return LazyDistribution(mean, lambda: self._impute_atoms(values, mean))

    def _impute_atoms(self, values: Tensor, mean: Tensor) -> Atoms:
        """Linearly interpolate the shortfall `E[max(z - Z, 0)]`, on which each expectile fixes a point.

        The slopes are the CDF and the breakpoints are the atoms. The first and last segments are
        extrapolated to the asymptotes, 0 and `z - mean`, which gives the two outermost atoms.
        """
        ordered = values.sort(-1).values
        points = self._drop_mean(ordered) - ordered[..., self.size // 2, None]
        shortfall = points * self._shortfall_factors.like(values)
        lengths = points.diff()
        slopes = shortfall.diff() / lengths.clamp_min(torch.finfo(values.dtype).tiny)
        # Network outputs are rarely valid expectiles. If invalid, clamp the slopes away from 0 and 1,
        # where noise would produce extreme outer atoms, and sort the segments by slope. Segments keep
        # their lengths, so the short ones, whose slopes are noisiest, have the least effect.
        valid = (pad(slopes, (1, 0)).diff() > -1e-7).all(-1, keepdim=True) & (slopes[..., -1:] < 1)
        min_slope = self.levels.like(values)[0] * torch.where(valid, 1e-4, 1.0)
        cdf, order = slopes.clamp(min_slope, 1 - min_slope).sort(-1)
        breakpoints = points[..., :1] + lengths.gather(-1, order)[..., :-1].cumsum(-1)
        min_atom = points[..., :1] - shortfall[..., :1] / cdf[..., :1]
        max_atom = points[..., -1:] + (shortfall - points)[..., -1:] / (1 - cdf[..., -1:])
        probs = pad(cdf, (0, 1), value=1.0) - pad(cdf, (1, 0))
        atoms = Atoms(torch.cat([min_atom, breakpoints, max_atom], -1), probs, ordered=True)
        return atoms.subtract(atoms.mean() - mean)

    def prepare_target(self, target: Distribution) -> PartialMoments:
        return PartialMoments.tabulate(target, 2)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        """The asymmetric squared error (equation 8.13) in `O(N log N)`, summed over outputs."""
        table = self.prepare_target(to_distribution(target, outputs))
        points = outputs - table.center.unsqueeze(-1)
        mass, moment1, moment2 = table.evaluate_at(points)
        levels, weights = self.levels.like(outputs), self._loss_weights.like(outputs)
        lower_error = (mass * points - 2 * moment1) * points + moment2
        total_error = points**2 + table.sums[..., 2, -1:]
        return (levels * total_error + (1 - 2 * levels) * lower_error) @ weights
