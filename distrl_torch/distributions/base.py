"""The `Distribution` interface and the distributional Bellman map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..errors import require_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .atoms import Atoms

Number = Tensor | float
"""A scalar, or a tensor that broadcasts against the batch axes."""


def add_atom_axis(number: Number) -> Number:
    """Append an axis to a tensor `number`, so that it broadcasts against `[..., N]` atoms."""
    return number.unsqueeze(-1) if isinstance(number, Tensor) else number


class Distribution(ABC):
    """A batch of distributions on the real line. Every statistic has the batch's shape."""

    @abstractmethod
    def mean(self) -> Tensor: ...

    @abstractmethod
    def atoms(self) -> Atoms:
        """The discrete representation of the distributions."""

    @abstractmethod
    def affine(self, shift: Number, scale: Number) -> Distribution:
        """The distribution of `shift + scale * Z`, for `scale >= 0`."""

    def __getitem__(self, index: Any) -> Distribution:
        """Index the batch axes, from the left."""
        return self.atoms()[index]

    def mix(self, weights: Tensor) -> Distribution:
        """The mixture along the last batch axis."""
        return self.atoms().mix(weights)

    def moment(self, order: int, about: Number = 0.0) -> Tensor:
        """`E[(Z - about) ** order]`."""
        atoms = self.atoms()
        return atoms.expect((atoms.values - add_atom_axis(about)) ** order)

    def variance(self) -> Tensor:
        return self.moment(2, about=self.mean())

    def std(self) -> Tensor:
        return self.variance().sqrt()

    def cdf(self, point: Number) -> Tensor:
        """`P(Z <= point)`."""
        atoms = self.atoms()
        return atoms.expect(atoms.values <= add_atom_axis(point))

    def shortfall(self, point: Number) -> Tensor:
        """`E[max(point - Z, 0)]`, whose derivative is the CDF."""
        atoms = self.atoms()
        return atoms.expect((add_atom_axis(point) - atoms.values).clamp_min(0))

    def quantile(self, level: float) -> Tensor:
        """The smallest `z` with `P(Z <= z) >= level`."""
        require_level("level", level)
        atoms = self.atoms()
        return atoms.quantiles(atoms.values.new_full((1,), level)).squeeze(-1)

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """One sample from each distribution."""
        mean = self.mean()
        uniform = torch.rand(*mean.shape, 1, generator=generator).to(mean)
        return self.atoms().quantiles(1 - uniform).squeeze(-1)

    def plot(self, axes: Axes | None = None, labels: list[str] | None = None, *, cdf: bool = False) -> Axes:
        """Plot each distribution of the batch as a histogram, or as its CDF."""
        from .plotting import plot_atoms  # matplotlib is slow to import

        return plot_atoms(self.atoms(), axes, labels, cdf)


def bellman(next_returns: Distribution, reward: Number, discount: Number) -> Distribution:
    """The distribution of `reward + discount * Z`. Use `mix` to marginalize over outcomes."""
    return next_returns.affine(reward, discount)
