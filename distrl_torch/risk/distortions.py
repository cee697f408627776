"""Distortion risk measures: expectations under a distorted CDF."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..distributions import Distribution, to_distribution
from ..errors import Constraint, Finite, Level, require, require_fraction
from .base import Risk

MIN_GRADIENT_LEVEL = 1e-6
"""No gradient passes through a value of the CDF that is this close to 0 or 1."""


class DistortionRisk(Risk):
    """The mean under the CDF `distort(F)`. A concave distortion is risk-averse."""

    @abstractmethod
    def distort(self, cdf: Tensor) -> Tensor:
        """An increasing map of `[0, 1]` onto itself."""

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        atoms = to_distribution(returns).atoms().sorted()
        cumulative = pad(atoms.probs.cumsum(-1), (1, 0))
        cdf = cumulative / cumulative[..., -1:]
        distorted = self.distort(cdf.detach())
        if cdf.requires_grad:  # many distortions have an infinite slope at 0 and at 1
            interior = self.distort(cdf.clamp(MIN_GRADIENT_LEVEL, 1 - MIN_GRADIENT_LEVEL))
            distorted = distorted + (interior - interior.detach())
        return (distorted.diff() * atoms.values).sum(-1)


@dataclass(frozen=True)
class VaR(Risk):
    """Value at risk: the quantile at `alpha`."""

    alpha: Level

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        return to_distribution(returns).quantile(self.alpha)


@dataclass(frozen=True)
class CVaR(DistortionRisk):
    """The mean of the lower tail of probability `alpha`, or of the upper tail if `seeking`.

    An agent applies it independently at each step. For the CVaR of the episode return, use `StaticCVaR`.
    """

    alpha: Level
    seeking: bool = False

    def distort(self, cdf: Tensor) -> Tensor:
        if self.seeking:
            return 1 - ((1 - cdf) / self.alpha).clamp_max(1)
        return (cdf / self.alpha).clamp_max(1)


@dataclass(frozen=True)
class MeanCVaR(DistortionRisk):
    """`(1 - weight) * mean + weight * CVaR(alpha)`."""

    alpha: Level
    weight: Annotated[float, require_fraction]

    def distort(self, cdf: Tensor) -> Tensor:
        return cdf.lerp((cdf / self.alpha).clamp_max(1), self.weight)


@dataclass(frozen=True)
class Wang(DistortionRisk):
    """Wang's transform, which shifts a normal by `eta` standard deviations. Risk-averse for `eta < 0`."""

    eta: Finite

    def distort(self, cdf: Tensor) -> Tensor:
        return torch.special.ndtr(torch.special.ndtri(cdf) - self.eta)


@dataclass(frozen=True)
class CPW(DistortionRisk):
    """Cumulative probability weighting (Tversky and Kahneman 1992). `eta < 1` overweights both tails."""

    eta: Annotated[Finite, Constraint("must be at least 0.28 for monotonicity", lambda eta: eta >= 0.28)]

    def distort(self, cdf: Tensor) -> Tensor:
        low, high = self.eta * cdf.log(), self.eta * (-cdf).log1p()
        return (low - torch.logaddexp(low, high) / self.eta).exp()


@dataclass(frozen=True)
class Power(DistortionRisk):
    """The expected minimum of `1 - eta` samples if `eta < 0`, else the expected maximum of `1 + eta`."""

    eta: Finite

    def distort(self, cdf: Tensor) -> Tensor:
        exponent = 1 + abs(self.eta)
        return cdf**exponent if self.eta >= 0 else 1 - (1 - cdf) ** exponent


@dataclass(frozen=True)
class Distortion(DistortionRisk):
    """A custom distortion. `function` maps a tensor of CDF values elementwise, like `torch.sqrt`."""

    function: Callable[[Tensor], Tensor]

    def __post_init__(self) -> None:
        distorted = self.function(torch.linspace(0, 1, 101, dtype=torch.float64))
        valid = abs(distorted[0]) < 1e-6 and abs(distorted[-1] - 1) < 1e-6 and distorted.diff().min() > -1e-9
        require(valid, "function must be non-decreasing, with function(0) = 0 and function(1) = 1.")

    def distort(self, cdf: Tensor) -> Tensor:
        return self.function(cdf)
