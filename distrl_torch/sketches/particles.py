"""Particles fitted by maximum mean discrepancy (Nguyen-Tang, Gupta and Venkatesh 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Atoms, Distribution, to_distribution
from ..distributions.distances import squared_cramer
from ..errors import require, require_count
from .base import Sketch


@dataclass(frozen=True)
class MMD(Sketch):
    """`size` particles of equal probability.

    The default kernel, `-|x - y|`, has no scale parameter. The paper's kernel is a sum of
    Gaussians, `exp(-(x - y) ** 2 / h)` over the `bandwidths` `h`, in squared reward units.
    """

    size: int = 128
    bandwidths: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        require_count("size (the number of particles)", self.size, 1, 1000)
        require(all(h > 0 for h in self.bandwidths), f"bandwidths must be positive, not {self.bandwidths}.")

    @property
    def scale_free(self) -> bool:
        return not self.bandwidths

    def impute(self, values: Tensor) -> Atoms:
        return Atoms.of(values)

    def project(self, target: Distribution) -> Tensor:
        """Evenly spaced quantiles, which minimize the default kernel's discrepancy."""
        require(self.scale_free, "Gaussian kernels have no exact projection: omit bandwidths.")
        atoms = target.atoms()
        return atoms.quantiles((torch.arange(self.size).to(atoms.values) + 0.5) / self.size)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        """The squared discrepancy, by the paper's biased estimator."""
        predicted, atoms = Atoms.of(outputs), to_distribution(target, outputs).atoms()
        if self.bandwidths:
            kernel = self._compute_kernel_mean
            return kernel(predicted, predicted) - 2 * kernel(predicted, atoms) + kernel(atoms, atoms)
        return 2 * squared_cramer(predicted, atoms)

    def _compute_kernel_mean(self, first: Atoms, second: Atoms) -> Tensor:
        squared_distances = (first.values.unsqueeze(-1) - second.values.unsqueeze(-2)) ** 2
        kernel = sum(torch.exp(squared_distances * (-1 / h)) for h in self.bandwidths)
        return first.expect((kernel * second.probs.unsqueeze(-2)).sum(-1))
