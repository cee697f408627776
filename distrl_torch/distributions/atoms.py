"""Discrete distributions: finite mixtures of point masses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..errors import UsageError
from .base import Distribution, Number, add_atom_axis


@dataclass(frozen=True, eq=False)
class Atoms(Distribution):
    """Probabilities `probs` at `values`. Both are `[..., N]` and broadcast against each other."""

    values: Tensor
    probs: Tensor
    ordered: bool = False
    """Whether `values` is already in ascending order, which skips a sort."""

    @classmethod
    def of(cls, samples: Any) -> Atoms:
        """The empirical distribution of `samples`, `[..., N]`."""
        values = torch.as_tensor(samples)
        values = values if values.is_floating_point() else values.double()
        atom_count = values.shape[-1]
        return cls(values, values.new_full((atom_count,), 1 / atom_count))

    def atoms(self) -> Atoms:
        return self

    def expect(self, outcomes: Tensor) -> Tensor:
        """The expectation of `outcomes`, which has one entry per atom."""
        if outcomes.dim() == 1 and outcomes.dtype == self.probs.dtype:  # support shared by the batch
            return self.probs @ outcomes
        return (self.probs * outcomes).sum(-1)

    def mean(self) -> Tensor:
        return self.expect(self.values)

    def affine(self, shift: Number, scale: Number) -> Atoms:
        return Atoms(add_atom_axis(shift) + add_atom_axis(scale) * self.values, self.probs, self.ordered)

    def subtract(self, offset: Tensor) -> Atoms:
        """The distribution of `Z - offset`."""
        return Atoms(self.values - offset.unsqueeze(-1), self.probs, self.ordered)

    def __neg__(self) -> Atoms:
        return Atoms(-self.values, self.probs)

    def __getitem__(self, index: Any) -> Atoms:
        values, probs = torch.broadcast_tensors(self.values, self.probs)
        return Atoms(values[index], probs[index], self.ordered)

    def mix(self, weights: Tensor) -> Atoms:
        values, probs = torch.broadcast_tensors(self.values, self.probs * weights.unsqueeze(-1))
        return Atoms(values.flatten(-2), probs.flatten(-2))

    def sorted(self) -> Atoms:
        """The atoms in ascending order, with `values` and `probs` broadcast to the same shape."""
        values, probs = torch.broadcast_tensors(self.values, self.probs)
        if not self.ordered:
            values, order = values.sort(-1)
            probs = probs.gather(-1, order)
        return Atoms(values.contiguous(), probs, ordered=True)

    def quantiles(self, levels: Tensor) -> Tensor:
        """The quantiles at `levels`, `[M]` or `[..., M]`, as `[..., M]`."""
        atoms = self.sorted()
        cumulative = atoms.probs.cumsum(-1)
        # Shrink the total so that rounding cannot push a level past a discontinuity of the CDF.
        total = cumulative[..., -1:] * (1 - 8 * torch.finfo(cumulative.dtype).eps)
        index = torch.searchsorted(cumulative, levels * total)
        return atoms.values.gather(-1, index.clamp_max(cumulative.shape[-1] - 1))

    def expectiles(self, levels: Tensor) -> Tensor:
        """The exact expectiles at `levels`, `[M]`, as `[..., M]`, from their piecewise linear condition."""
        mean = self.mean()
        atoms = self.subtract(mean).sorted()
        mass, moment = compute_prefix_sums(atoms.probs), compute_prefix_sums(atoms.probs * atoms.values)
        shortfall = mass[..., :-1] * atoms.values - moment[..., :-1]
        # Each atom is itself the expectile at some level, and those levels increase.
        deviation = (2 * shortfall - atoms.values).clamp_min(torch.finfo(mean.dtype).tiny)
        batch_levels = levels.expand(*mean.shape, -1).contiguous()
        indices = torch.searchsorted(shortfall / deviation, batch_levels)
        mass, moment, skew = mass.gather(-1, indices), moment.gather(-1, indices), 1 - 2 * levels
        return mean.unsqueeze(-1) + skew * moment / (levels + skew * mass)


@dataclass(frozen=True, eq=False)
class LazyDistribution(Distribution):
    """A distribution with a precomputed mean. `build_atoms` runs on the first call of `atoms`."""

    expectation: Tensor
    build_atoms: Callable[[], Atoms]

    def mean(self) -> Tensor:
        return self.expectation

    def atoms(self) -> Atoms:
        return self._atoms

    @cached_property
    def _atoms(self) -> Atoms:
        return self.build_atoms()

    def affine(self, shift: Number, scale: Number) -> LazyDistribution:
        return LazyDistribution(shift + scale * self.mean(), lambda: self.atoms().affine(shift, scale))

    def __getitem__(self, index: Any) -> LazyDistribution:
        return LazyDistribution(self.expectation[index], lambda: self.atoms()[index])


def to_distribution(returns: Distribution | Tensor, outputs: Tensor | None = None) -> Distribution:
    """A tensor is read as samples, `[..., M]`, with the batch axes of any `outputs`, `[..., N]`."""
    if isinstance(returns, Distribution):
        return returns
    samples = torch.as_tensor(returns)
    if samples.dim() == 0 or (outputs is not None and samples.shape[:-1] != outputs.shape[:-1]):
        expected = [*(["..."] if outputs is None else outputs.shape[:-1]), "M"]
        raise UsageError(
            f"The samples have shape {list(samples.shape)}, not [{', '.join(map(str, expected))}]. "
            "For one sample of each distribution, pass samples.unsqueeze(-1)."
        )
    return Atoms.of(samples if outputs is None else samples.detach().to(outputs))


def compute_prefix_sums(terms: Tensor) -> Tensor:
    """The sums of the first 0, 1, ..., N entries of `terms`."""
    return pad(terms.cumsum(-1), (1, 0))
