"""Risk measures based on squared errors."""

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor

from ..distributions import Distribution, to_distribution
from ..errors import Constraint, Finite
from .base import Risk


@dataclass(frozen=True)
class Mean(Risk):
    """The expected return."""

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        return to_distribution(returns).mean()


@dataclass(frozen=True)
class MeanVariance(Risk):
    """`mean - weight * variance`, in reward units. Risk-seeking for `weight < 0`."""

    weight: Finite

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        returns = to_distribution(returns)
        return returns.mean() - self.weight * returns.variance()


@dataclass(frozen=True)
class Expectile(Risk):
    """The expectile at `level`: risk-averse below 1/2, the mean at 1/2, risk-seeking above."""

    level: Annotated[float, Constraint("must lie in (0, 1)", lambda level: 0 < level < 1)]

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        atoms = to_distribution(returns).atoms()
        return atoms.expectiles(atoms.values.new_full((1,), self.level)).squeeze(-1)
