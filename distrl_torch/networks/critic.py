"""Critics: an observation and an action to a return distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..distributions import Distribution, ReturnNormalizer
from ..errors import require
from ..sketches import Sketch
from ..sketches.anchored import Anchored
from ..specs import Observation, ObservationSpec
from .branches import Branch, choose_encoder
from .encoders import Encoder
from .heads import Architecture, DuelingHead, Head
from .stock_embedding import StockCode, StockEmbedding

MAX_HEAD_WEIGHTS = 500_000_000


def gather_actions(outputs: Tensor, action: Tensor) -> Tensor:
    """Each row's outputs for its action: `[B, A, N]` and `[B]` to `[B, N]`."""
    return outputs.gather(1, action.view(-1, 1, 1).expand(-1, 1, outputs.shape[-1])).squeeze(1)


def require_weight_count(count: int) -> None:
    require(
        count <= MAX_HEAD_WEIGHTS,
        f"The head would have {count:,} weights, and the limit is {MAX_HEAD_WEIGHTS:,}: "
        "lower network.hidden or head.size.",
    )


class Critic(nn.Module, ABC):
    """Its outputs describe normalized returns, and its distributions are in reward units.

    Calling it gives the *encoding* of an observation: all that it computes before it is given an action.
    The features of the `components` are concatenated with the state of any `recurrence`, which has seen
    the same observation. Any `embedding` conditions them on the stock.
    """

    head: Any
    embedding: StockCode | None

    def __init__(
        self,
        components: Sequence[ObservationSpec],
        encoder: Encoder,
        sketch: Sketch,
        architecture: Architecture,
    ) -> None:
        super().__init__()
        self.sketch, self.normalizer = sketch, ReturnNormalizer()
        main, *others = (
            Branch(component, choose_encoder(component, components[0], encoder), architecture.bfloat16)
            for component in components
        )
        self.preprocessor, self.encoder = main.preprocessor, main.encoder
        self.branches = {other.name: branch for other, branch in zip(components[1:], others, strict=True)}
        for name, branch in self.branches.items():
            self.add_module(name, branch)
        self.feature_count = sum(branch.feature_count for branch in (main, *others))
        size = architecture.recurrent_size
        self.recurrence = nn.GRUCell(self.feature_count, size) if size else None
        self.feature_count += size
        for parameter in self.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)

    @abstractmethod
    def compute_outputs(self, encoding: Tensor, action: Tensor) -> Tensor:
        """The sketch's outputs for one action in each row."""

    @abstractmethod
    def compute_losses(self, outputs: Tensor, targets: Distribution) -> tuple[Tensor, Distribution]:
        """The sketch's losses, `[B]`, and the normalized predictions without gradients."""

    def encode_components(self, observation: Observation) -> Tensor:
        features = self.encoder(self.preprocessor(observation["frames"]))
        if self.branches:
            others = [branch(observation[name]) for name, branch in self.branches.items()]
            features = torch.cat([features, *others], 1)
        return features

    def compute_features(self, observation: Observation) -> Tensor:
        features = self.encode_components(observation)
        if self.recurrence:
            features = torch.cat([features, observation["recurrent"]], 1)
        return features if self.embedding is None else self.embedding(features, observation)

    def update_statistics(self, observation: Observation) -> None:
        self.preprocessor.update_statistics(observation["frames"])
        for name, branch in self.branches.items():
            branch.preprocessor.update_statistics(observation[name])

    def impute_outputs(self, outputs: Tensor) -> Distribution:
        """The distribution of the normalized return."""
        return self.sketch.impute(self.sketch.decode(outputs))

    def to_distribution(self, outputs: Tensor) -> Distribution:
        return self.normalizer.unnormalize(self.impute_outputs(outputs))

    def predict(self, observation: Observation, action: Tensor | None = None) -> Distribution:
        """The return distributions of `action`, `[B]`, or of all discrete actions, `[B, A]`."""
        encoding = self(observation)
        return self.to_distribution(encoding if action is None else self.compute_outputs(encoding, action))

    def predict_means(self, observation: Observation) -> Tensor:
        """The expected return of each discrete action, `[B, A]`."""
        return self.predict(observation).mean()

    @torch.no_grad()
    def rescale_outputs(self, low: float, high: float) -> None:
        """Normalize the returns in `[low, high]`, and preserve the predictions.

        This is PopArt's output-preserving step (van Hasselt et al. 2016), for any sketch.
        """
        self.head.transform_outputs(*self.sketch.conversion(*self.normalizer.set_range(low, high)))


class DiscreteCritic(Critic):
    """Its encoding is the outputs of every action, `[B, A, N]`. `build_embedding` takes the feature count."""

    def __init__(
        self,
        spec: ObservationSpec,
        action_count: int,
        encoder: Encoder,
        sketch: Sketch,
        architecture: Architecture,
        build_embedding: Callable[[int], StockEmbedding | None] = lambda _: None,
        other_components: Sequence[ObservationSpec] = (),
    ) -> None:
        super().__init__([spec, *other_components], encoder, sketch, architecture)
        require_weight_count(
            architecture.hidden_size * (self.feature_count + action_count * sketch.output_size)
        )
        head_class = DuelingHead if architecture.dueling else Head
        self.head = head_class(self.feature_count, (action_count, sketch.output_size), architecture)
        self.readout = sketch.build_readout(self.feature_count)
        self.embedding = build_embedding(self.feature_count)
        self.behavior: DiscreteCritic | None = None
        """For offline control, the logits of the logging policy."""
        self.eval()

    def forward(self, observation: Observation) -> Tensor:
        return self.readout(self.compute_features(observation), self.head)

    def predict_means(self, observation: Observation) -> Tensor:
        """An anchored mean is one output, so the others, most of a small network's work, are skipped."""
        if not isinstance(self.sketch, Anchored):
            return super().predict_means(observation)
        means = self.head(self.compute_features(observation), last_only=True).squeeze(-1)
        return self.normalizer.shift + self.normalizer.scale * means

    def update_statistics(self, observation: Observation) -> None:
        super().update_statistics(observation)
        if self.behavior:
            self.behavior.update_statistics(observation)

    def compute_outputs(self, encoding: Tensor, action: Tensor) -> Tensor:
        return gather_actions(encoding, action)

    def compute_losses(self, outputs: Tensor, targets: Distribution) -> tuple[Tensor, Distribution]:
        return self.sketch.loss(outputs, targets), self.impute_outputs(outputs.detach())
