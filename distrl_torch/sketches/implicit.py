"""Sketches whose network takes the quantile level as an input: sampled (IQN) or proposed (FQF).

Their outputs are the values, probabilities and levels, concatenated along the last axis.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..distributions import Atoms, Distribution
from ..errors import require, require_count, require_finite
from .quantiles import Quantiles


@dataclass(frozen=True)
class ImplicitQuantiles(Quantiles):
    """A quantile function whose input level is embedded with `cosines` cosine features."""

    size: int = 32
    cosines: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("cosines", self.cosines, 1, 1024)

    @property
    def output_size(self) -> int:
        return 1

    def impute(self, values: Tensor) -> Distribution:
        return Atoms(values[..., : self.size], values[..., self.size : 2 * self.size])

    def project(self, target: Distribution) -> Tensor:
        """Without a network, the levels are those of `Quantiles`."""
        values = super().project(target)
        return _concatenate_outputs(values, self.probs.like(values), self.levels.like(values))

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        values, _, levels, *_ = outputs.split(self.size, -1)
        return self.compute_loss_at(levels.detach(), values, target)


@dataclass(frozen=True)
class IQN(ImplicitQuantiles):
    """Implicit quantile networks (Dabney, Ostrovski, Silver and Munos 2018).

    Training mode samples one level in each of `size` probability bins; evaluation mode uses the midpoints.
    """

    def build_readout(self, feature_count: int) -> nn.Module:
        return _IQNReadout(self, feature_count)


@dataclass(frozen=True)
class FQF(ImplicitQuantiles):
    """Fully parameterized quantile functions (Yang et al. 2019): the bins depend on the state.

    `proposal_rate` multiplies the learning rate of the fraction proposal layer. Higher values
    underestimate the variance at discounts near 1.
    """

    proposal_rate: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finite("proposal_rate", self.proposal_rate)
        require(self.size > 1 and self.proposal_rate >= 0, "FQF requires size > 1 and proposal_rate >= 0.")

    def build_readout(self, feature_count: int) -> nn.Module:
        return _FQFReadout(self, feature_count)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        """The quantile loss, plus a term of value 0 that has the paper's gradient for the fractions."""
        values, probs, _, edge_values = outputs.split(self.size, -1)
        gradient = (2 * edge_values[..., :-1] - values[..., :-1] - values[..., 1:]).detach()
        edges = probs.cumsum(-1)[..., :-1]
        return super().loss(outputs, target) + (gradient * (edges - edges.detach())).sum(-1)


class _ImplicitReadout(nn.Module):
    frequencies: Tensor

    def __init__(self, sketch: ImplicitQuantiles, feature_count: int) -> None:
        super().__init__()
        self.sketch = sketch
        self.register_buffer("frequencies", math.pi * torch.arange(sketch.cosines), persistent=False)
        self.embedding = nn.Linear(sketch.cosines, feature_count)

    def compute_quantiles(self, levels: Tensor, features: Tensor, layers: nn.Module) -> Tensor:
        """The quantiles, `[B, A, N]`, at `levels`, `[B, N]` or `[N]`."""
        # Embedding the position instead of the level gives all bins the same resolution.
        position = self.sketch.to_positions(levels)
        embedded = self.embedding((position.unsqueeze(-1) * self.frequencies).cos()).relu()
        return layers(features.unsqueeze(1) * embedded).squeeze(-1).transpose(1, 2)


class _IQNReadout(_ImplicitReadout):
    def forward(self, features: Tensor, layers: nn.Module) -> Tensor:
        probs, levels = self.sketch.probs.like(features), self.sketch.levels.like(features)
        if self.training:
            levels = levels + probs * (torch.rand_like(probs) - 0.5)
        return _concatenate_outputs(self.compute_quantiles(levels, features, layers), probs, levels)


class _FQFReadout(_ImplicitReadout):
    initial_logits: Tensor

    def __init__(self, sketch: FQF, feature_count: int) -> None:
        super().__init__(sketch, feature_count)
        self.register_buffer("initial_logits", sketch.probs.table.log().float(), persistent=False)
        self.proposal = nn.Parameter(torch.zeros(feature_count, sketch.size))
        self.proposal_rate = sketch.proposal_rate

    def forward(self, features: Tensor, layers: nn.Module) -> Tensor:
        # Scaling the logits scales their learning rate under Adam. The gradient keeps its full size, since
        # Adam is invariant to its scale only well above `eps`.
        unscaled = features.detach() @ self.proposal
        logits = self.initial_logits + self.proposal_rate * unscaled.detach() + (unscaled - unscaled.detach())
        probs = logits.softmax(-1)
        edges = probs.detach().cumsum(-1)
        levels = edges - probs.detach() / 2
        values = self.compute_quantiles(levels, features, layers)
        edge_values = values.detach()
        if torch.is_grad_enabled():  # only the loss uses `edge_values`
            with torch.no_grad():
                edge_values = pad(self.compute_quantiles(edges[..., :-1], features, layers), (0, 1))
        return _concatenate_outputs(values, probs.unsqueeze(1), levels.unsqueeze(1), edge_values)


def _concatenate_outputs(*tensors: Tensor) -> Tensor:
    return torch.cat(torch.broadcast_tensors(*tensors), -1)
