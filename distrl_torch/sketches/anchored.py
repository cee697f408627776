"""A sketch whose mean is learned by squared error."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..distributions import Distribution, LazyDistribution
from .base import Sketch


@dataclass(frozen=True, eq=False)
class _PreparedTarget(LazyDistribution):
    inner: Distribution

    def __getitem__(self, index: Any) -> "_PreparedTarget":
        inner = self.inner[index]
        return _PreparedTarget(self.expectation[index], inner.atoms, inner)


@dataclass(frozen=True)
class Anchored(Sketch):
    """The outputs of `inner` and then the mean, to which the imputed distribution is shifted.

    The mean is Bellman closed. That of quantiles, particles or a finite support is not: it misses outcomes
    that are rare or out of range.
    """

    inner: Sketch

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.inner.size + 1

    def decode(self, outputs: Tensor) -> Tensor:
        values = self.inner.decode(inner_outputs := outputs[..., :-1])
        return outputs if values is inner_outputs else torch.cat([values, outputs[..., -1:]], -1)

    def impute(self, values: Tensor) -> Distribution:
        def build_atoms() -> Any:
            atoms = self.inner.impute(values[..., :-1]).atoms()
            return atoms.subtract(atoms.mean() - values[..., -1])

        return LazyDistribution(values[..., -1], build_atoms)

    def project(self, target: Distribution) -> Tensor:
        return torch.cat([self.inner.project(target), target.mean().unsqueeze(-1)], -1)

    def prepare_target(self, target: Distribution) -> _PreparedTarget:
        inner = self.inner.prepare_target(target)
        return _PreparedTarget(target.mean(), inner.atoms, inner)

    def loss(self, outputs: Tensor, target: Distribution) -> Tensor:
        target = target if isinstance(target, _PreparedTarget) else self.prepare_target(target)
        inner_outputs, mean = outputs.split([outputs.shape[-1] - 1, 1], -1)
        return self.inner.loss(inner_outputs, target.inner) + (mean.squeeze(-1) - target.mean()) ** 2

    def conversion(self, shift: float, scale: float) -> tuple[Tensor, Tensor]:
        matrix, offset = self.inner.conversion(shift, scale)
        return torch.block_diag(matrix, matrix.new_tensor(scale)), torch.cat(
            [offset, offset.new_tensor([shift])]
        )
