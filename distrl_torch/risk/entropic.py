"""Risk measures based on the moment-generating function."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Atoms, Distribution, to_distribution
from ..distributions.base import Number, add_atom_axis
from ..errors import Finite, Level
from .base import Risk


@dataclass(frozen=True)
class Entropic(Risk):
    """`-log E[exp(-weight * Z)] / weight`, in reward units. Risk-seeking for `weight < 0`."""

    weight: Finite

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        returns = to_distribution(returns)
        if self.weight == 0:
            return returns.mean()
        sign = math.copysign(1, self.weight)
        minimum, excess = _subtract_minimum(returns.atoms() if sign > 0 else -returns.atoms())
        return sign * (minimum + _compute_entropic(excess, abs(self.weight)))


@dataclass(frozen=True)
class EVaR(Risk):
    """Entropic value at risk (Ahmadi-Javid 2012): the tightest Chernoff bound below `VaR(alpha)`."""

    alpha: Level
    seeking: bool = False

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        returns = to_distribution(returns)
        if self.alpha == 1:
            return returns.mean()
        if self.seeking:
            return -EVaR(self.alpha)(-returns.atoms())
        minimum, excess = _subtract_minimum(returns.atoms())
        scale = excess.values.detach().amax(-1).clamp_min(torch.finfo(minimum.dtype).tiny)
        excess, max_kl = excess.affine(0.0, 1 / scale), -math.log(self.alpha)
        # At the optimal weight, the exponentially tilted distribution has KL divergence `max_kl`. Bisect
        # on the log weight: the bound is stationary there, so a few iterations reach the dtype's precision.
        weight = torch.full_like(minimum, math.sqrt(8 * max_kl) * math.exp(8))
        for iteration in range(1, 11 if minimum.dtype == torch.float32 else 27):
            exponents = excess.values.detach() * -weight.unsqueeze(-1)
            tilted = excess.probs.detach() * exponents.clamp_min(-60).exp()
            total = tilted.sum(-1)
            kl = (tilted * exponents).sum(-1) / total - total.log()
            weight = weight * ((max_kl - kl).sign() * (8 / 2**iteration)).exp()
        return minimum + scale * (_compute_entropic(excess, weight) - max_kl / weight).clamp_min(0)


def _subtract_minimum(atoms: Atoms) -> tuple[Tensor, Atoms]:
    """The minimum of the support, and the excess over it, whose exponentials cannot overflow."""
    in_support = atoms.probs > 0
    minimum = torch.where(in_support, atoms.values, torch.inf).amin(-1)
    return minimum, Atoms(torch.where(in_support, atoms.values - minimum.unsqueeze(-1), 0), atoms.probs)


def _compute_entropic(excess: Atoms, weight: Number) -> Tensor:
    exponents = -excess.values * add_atom_axis(weight)
    mgf_m1 = excess.expect(exponents.expm1())  # precise for small weights
    near_zero = mgf_m1.clamp_min(-0.5).log1p()  # where it is not selected, its gradient must stay finite
    return -torch.where(mgf_m1 > -0.5, near_zero, excess.expect(exponents.exp()).log()) / weight
