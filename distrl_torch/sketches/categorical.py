"""Probabilities on a fixed grid (Bellemare, Dabney and Munos 2017)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..distributions import Atoms, Constant, Distribution, to_distribution
from ..distributions.normalizer import NORMALIZED_BOUND
from ..errors import UsageError, require, require_count, require_finite
from .base import MAX_SKETCH_SIZE, Sketch

FIXED_POINT_SCALE = 2.0**60


class _ProjectedAtoms(Atoms):
    """Atoms that are already on the support of the sketch."""

    def __getitem__(self, index: Any) -> Atoms:
        return _ProjectedAtoms(self.values, self.probs[index], ordered=True)


@dataclass(frozen=True)
class Categorical(Sketch):
    """`size` evenly spaced atoms from `low` to `high`. Without them, the support is adaptive."""

    size: int = 101
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        require_count("size (the number of atoms)", self.size, 2, MAX_SKETCH_SIZE)
        require((self.low is None) == (self.high is None), "Pass both low and high, or neither.")
        low, high = self.bounds
        require_finite("low", low)
        require_finite("high", high)
        require(low < high, f"low ({low}) must be less than high ({high}).")

    @property
    def scale_free(self) -> bool:
        return self.low is None

    @property
    def bounds(self) -> tuple[float, float]:
        if self.low is None or self.high is None:
            return -NORMALIZED_BOUND, NORMALIZED_BOUND
        return self.low, self.high

    @cached_property
    def support(self) -> Constant:
        return Constant(torch.linspace(*self.bounds, self.size, dtype=torch.float64))

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def impute(self, values: Tensor) -> Atoms:
        return Atoms(self.support.like(values), values, ordered=True)

    def project(self, target: Distribution) -> Tensor:
        """Split each atom's probability between the two adjacent support points (equation 8.10)."""
        atoms = target.atoms()
        values, probs = torch.broadcast_tensors(atoms.values, atoms.probs)
        index, fraction = locate_on_grid(values, *self.bounds, self.size)
        upper = probs * fraction
        indices, terms = torch.cat([index, index + 1], -1), torch.cat([probs - upper, upper], -1)
        # CUDA adds in no fixed order, which changes a sum of floats but not a sum in fixed point.
        terms = (terms * FIXED_POINT_SCALE).long() if upper.is_cuda else terms
        grid = terms.new_zeros(*upper.shape[:-1], self.size).scatter_add_(-1, indices, terms)
        return grid.to(upper.dtype) / FIXED_POINT_SCALE if upper.is_cuda else grid

    def prepare_target(self, target: Distribution) -> Atoms:
        probs = self.project(target)
        return _ProjectedAtoms(self.support.like(probs), probs, ordered=True)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        """Cross-entropy against the projected target."""
        if not isinstance(target, _ProjectedAtoms):
            atoms = to_distribution(target, outputs).atoms()
            if self.scale_free and atoms.expect(atoms.values.abs() > NORMALIZED_BOUND).mean() > 0.01:
                raise UsageError(
                    f"The targets span {atoms.values.min():.4g} to {atoms.values.max():.4g}, and outside an "
                    f"Agent the support is fixed at {self.bounds}: pass `low` and `high` to Categorical."
                )
            target = self.prepare_target(atoms)
        return -(target.probs * outputs.log_softmax(-1)).sum(-1)

    def conversion(self, shift: float, scale: float) -> tuple[Tensor, Tensor]:
        """Interpolate the logits. Atoms outside the old support get a probability near 0."""
        grid = self.support.table
        old_grid = shift + scale * grid
        bandwidth = (grid[1] - grid[0]) * max(scale, 1)

        def kernel(points: Tensor) -> Tensor:
            return (1 - (points[:, None] - old_grid).abs() / bandwidth).clamp_min(0)

        weights = kernel(grid.clamp(old_grid[0], old_grid[-1]))
        return weights / weights.sum(-1, keepdim=True), kernel(grid).sum(-1).clamp_min(1e-5).log()


def locate_on_grid(points: Tensor, low: float, high: float, size: int) -> tuple[Tensor, Tensor]:
    """The index of the lower neighbor of each point on a uniform grid, and the upper neighbor's weight."""
    position = ((points - low) * ((size - 1) / (high - low))).clamp(0, size - 1)
    index = position.long().clamp(0, size - 2)  # clamped after the cast, so NaN stays in bounds
    return index, position - index
