"""Critics of continuous actions, which are vectors in `[-1, 1]`, and the actor's network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..distributions import Distribution
from ..sketches import Sketch
from ..specs import Observation, ObservationSpec
from .critic import Critic, require_weight_count
from .encoders import MLP, Encoder
from .ensemble import EnsembleHead, EnsembleInput, EnsembleLinear, FixedLayerNorm
from .heads import Architecture
from .stock_embedding import StockCode

MIN_LOG_STD, MAX_LOG_STD = -20.0, 2.0


class GaussianActor(nn.Module):
    """Features to a normal distribution that `tanh` squashes, with SAC's temperature (Haarnoja et al. 2018).

    With an `initial_temperature` of 0 it is deterministic.
    """

    def __init__(self, feature_count: int, action_size: int, layers: MLP, initial_temperature: float) -> None:
        super().__init__()
        self.is_stochastic = initial_temperature > 0
        self.hidden = layers((feature_count,))
        self.output = nn.Linear(layers.width, action_size * (1 + self.is_stochastic))
        if self.is_stochastic:
            self.log_temperature = nn.Parameter(torch.tensor(math.log(initial_temperature)))
        self.action_size = action_size

    def forward(self, features: Tensor) -> Tensor:
        """The mean and any log standard deviation, before squashing."""
        return self.output(self.hidden(features))

    def get_median_action(self, outputs: Tensor) -> Tensor:
        return outputs[:, : self.action_size].tanh()

    def sample_action(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterized sample, `[B, D]`, and its log density, `[B]`."""
        mean, log_std = outputs.chunk(2, -1)
        log_std, noise = log_std.clamp(MIN_LOG_STD, MAX_LOG_STD), torch.randn_like(mean)
        sample = mean.addcmul(log_std.exp(), noise)
        log_slope = math.log(4) - 2 * sample - 2 * softplus(-2 * sample)  # of `tanh`
        log_density = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std - log_slope
        return sample.tanh(), log_density.sum(-1)


class ContinuousCritic(Critic):
    """An ensemble of `M` multilayer perceptrons on shared features and an action.

    Its encoding of an observation is those features, `[B, F]`, which are also the input of any `actor`.
    """

    def __init__(
        self,
        components: Sequence[ObservationSpec],
        action_size: int,
        encoder: Encoder,
        sketch: Sketch,
        architecture: Architecture,
        embedding: StockCode | None = None,
    ) -> None:
        super().__init__(components, encoder, sketch, architecture)
        self.embedding, self.action_size = embedding, action_size
        self.feature_count += len(embedding.centers) if embedding else 0
        self.member_count, size = architecture.member_count, architecture.hidden_size
        inputs = self.feature_count + action_size + size * (architecture.depth - 1) + sketch.output_size
        require_weight_count(self.member_count * size * inputs)
        self.input_layer = EnsembleInput(self.member_count, self.feature_count, action_size, size)
        self.hidden = nn.ModuleList(
            EnsembleLinear(self.member_count, size, size) for _ in range(architecture.depth - 1)
        )
        norm = [FixedLayerNorm(size)] if architecture.layer_norm else []
        self.activation = nn.Sequential(*norm, nn.ReLU(inplace=True))
        self.head = EnsembleHead(self.member_count, size, sketch.output_size)
        self.readout = sketch.build_readout(size)
        self.actor: GaussianActor | None = None
        self.eval()

    def forward(self, observation: Observation) -> Tensor:
        return self.compute_features(observation)

    def compute_outputs(self, encoding: Tensor, action: Tensor) -> Tensor:
        """`[B, M, N]`. For `C` candidates of each row, `[B, C, D]`, it is `[B, C, M, N]`."""
        hidden = self.activation(self.input_layer(encoding, action))
        for layer in self.hidden:
            hidden = self.activation(layer(hidden))
        outputs = self.readout(hidden.flatten(0, 1), self.head)
        return outputs.view(self.member_count, *action.shape[:-1], outputs.shape[-1]).movedim(0, -2)

    def to_member_distributions(self, outputs: Tensor) -> Distribution:
        """`[..., M]`."""
        return self.normalizer.unnormalize(super().impute_outputs(outputs))

    def impute_outputs(self, outputs: Tensor) -> Distribution:
        """The mixture of the members."""
        if (count := outputs.shape[-2]) == 1:
            return super().impute_outputs(outputs.squeeze(-2))
        return super().impute_outputs(outputs).mix(torch.full_like(outputs[..., 0], 1 / count))

    def compute_losses(self, outputs: Tensor, targets: Distribution) -> tuple[Tensor, Distribution]:
        """Summed over the members. The prediction is the first member's."""
        rows = torch.arange(len(outputs), device=outputs.device).unsqueeze(1).expand(-1, self.member_count)
        predicted = self.impute_outputs(outputs.detach()[:, :1])
        return self.sketch.loss(outputs, targets[rows]).sum(1), predicted
