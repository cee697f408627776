"""Further sketches of chapter 8: the CDF, at-least functionals and cumulants."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from ..distributions import Atoms, Distribution
from ..distributions.moments import FromMoments
from ..errors import require
from ..sketches import Moments, Sketch


@dataclass(frozen=True)
class PointwiseSketch(Sketch):
    """One functional per entry of `points`, which are strictly increasing and in reward units."""

    points: tuple[float, ...]

    def __post_init__(self) -> None:
        points = tuple(map(float, self.points))
        is_increasing = list(points) == sorted(set(points))
        require(points and is_increasing, "points must be non-empty and strictly increasing.")
        vars(self).update(points=points, size=len(points))

    @property
    def scale_free(self) -> bool:
        return False

    def loss(self, outputs: Tensor, target: Distribution) -> Tensor:
        return (outputs - self.project(target)).square().sum(-1)


class CDF(PointwiseSketch):
    """`P(Z <= point)` (example 8.5). Imputation rounds up to the next point, clamped to the last."""

    def project(self, target: Distribution) -> Tensor:
        return torch.stack([target.cdf(point) for point in self.points], -1)

    def impute(self, values: Tensor) -> Atoms:
        cdf = pad(values[..., :-1].clamp(0, 1).cummax(-1).values, (0, 1), value=1.0)
        return Atoms(values.new_tensor(self.points), pad(cdf, (1, 0)).diff(), ordered=True)


class AtLeast(PointwiseSketch):
    """Whether `P(Z >= point) > 0` (example 8.11). Imputes a point mass at the largest such point."""

    def project(self, target: Distribution) -> Tensor:
        atoms = target.atoms()
        maximum = torch.where(atoms.probs > 0, atoms.values, -torch.inf).amax(-1, keepdim=True)
        return (maximum >= maximum.new_tensor(self.points)).to(maximum)

    def impute(self, values: Tensor) -> Atoms:
        support = values.new_tensor([self.points[0] - 1, *self.points])
        return Atoms(support, one_hot((values > 0.5).sum(-1), len(support)).to(values), ordered=True)


def cumulants(returns: Distribution, order: int) -> Tensor:
    """The cumulants of orders 1 to `order`, `[..., order]`."""
    mean = returns.mean()
    central = {k: returns.moment(k, mean) for k in range(2, order + 1)}
    kappa = {1: mean}
    for k in range(2, order + 1):
        terms = (math.comb(k - 1, j - 1) * kappa[j] * central[k - j] for j in range(2, k - 1))
        kappa[k] = central[k] - sum(terms)
    return torch.stack(list(kappa.values()), -1)


class Cumulants(Moments):
    """The first cumulants: an invertible function of the moments, and so Bellman closed too."""

    def project(self, target: Distribution) -> Tensor:
        return cumulants(target, self.size)

    def impute(self, values: Tensor) -> FromMoments:
        mean, *central = values.unbind(-1)
        if self.size == 4:
            central[2] = central[2] + 3 * central[0] ** 2
        return FromMoments(mean, tuple(central))

    def decode(self, outputs: Tensor) -> Tensor:
        return self.project(super().impute(super().decode(outputs)))
