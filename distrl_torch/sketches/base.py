"""The `Sketch` interface (Bellemare, Dabney and Rowland 2023, chapter 8)."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ..distributions import Distribution

MAX_SKETCH_SIZE = 10_001


class Sketch(ABC):
    """`size` statistics that summarize a distribution. Subclass it as a frozen dataclass.

    `values` are the statistics and `outputs` are the raw network outputs; both are `[..., N]`.
    """

    size: int

    @abstractmethod
    def project(self, target: Distribution) -> Tensor:
        """The sketch values of `target`."""

    @abstractmethod
    def impute(self, values: Tensor) -> Distribution:
        """A distribution whose sketch values are `values`."""

    @abstractmethod
    def loss(self, outputs: Tensor, target: Distribution) -> Tensor:
        """A loss, `[...]`, whose expected gradient vanishes at the projection of the targets' mixture."""

    def prepare_target(self, target: Distribution) -> Distribution:
        """A target with the same `loss`, in any form that makes it faster. Several updates share one call."""
        return target

    def decode(self, outputs: Tensor) -> Tensor:
        """Convert network `outputs` to sketch values."""
        return outputs

    @property
    def scale_free(self) -> bool:
        """False if a parameter is in reward units, which disables return normalization."""
        return True

    def conversion(self, shift: float, scale: float) -> tuple[Tensor, Tensor]:
        """`matrix, offset` such that `matrix @ outputs + offset` describes `shift + scale * Z`.

        The default is correct for outputs that are locations, such as quantiles.
        """
        identity = torch.eye(self.output_size, dtype=torch.float64)
        return scale * identity, shift * identity.diagonal()

    @property
    def output_size(self) -> int:
        """The number of outputs of the network's last layer per action."""
        return self.size

    def build_readout(self, feature_count: int) -> nn.Module:
        """Build the module that computes the outputs, called as `readout(features, layers)`."""
        return _DirectReadout()


class _DirectReadout(nn.Module):
    def forward(self, features: Tensor, layers: nn.Module) -> Tensor:
        return layers(features)
