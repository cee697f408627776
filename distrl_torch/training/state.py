"""The owner of everything that a checkpoint holds."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..distributions import Distribution
from ..errors import DivergenceError
from ..memory import Context, Memory
from ..networks import Critic
from ..networks.predictor import build_stored_predictor
from ..policies import Policy, predict_distribution
from ..replay import ReplayBuffer
from ..specs import Observation
from .collector import Collector
from .counters import EpisodeTracker, TrainingCounters
from .metrics import MetricSums
from .optimizer import Adam
from .return_range import ReturnRangeEstimator
from .rng import RngState


@dataclass
class TrainState:
    """The last three fields exist only once a trainer is built, so an agent that only acts has no replay."""

    critic: Critic
    target_critic: Critic
    acting_critic: Critic
    """The moving average of `critic`, or `critic` itself."""
    optimizer: Adam
    memory: Memory
    context: Context
    """That of `acting_critic`."""
    loss_sum: Tensor
    metric_sums: MetricSums
    rng: RngState
    episodes: EpisodeTracker
    counters: TrainingCounters = field(default_factory=TrainingCounters)
    return_range: ReturnRangeEstimator = field(default_factory=ReturnRangeEstimator)
    actor_optimizer: Adam | None = None
    predictor: Critic | None = None
    """The return distributions of the acting policy, once they have been fitted."""
    actor_modules: nn.Module | None = None
    replay: ReplayBuffer | None = None
    collector: Collector | None = None

    def state_dict(self, include_replay: bool = False) -> dict[str, Any]:
        self.require_finite()
        components = self._list_components(include_replay).items()
        return {"loss_sum": self.loss_sum} | {key: component.state_dict() for key, component in components}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = {"acting_critic": state["critic"], "metric_sums": self.metric_sums.state_dict()} | state
        self.loss_sum.copy_(state["loss_sum"])
        self.predictor = (
            build_stored_predictor(self.target_critic, state["predictor"]) if "predictor" in state else None
        )
        for key, component in self._list_components(self.replay is not None and "replay" in state).items():
            component.load_state_dict(state[key])

    def optimize_initial_state(self, policy: Policy) -> None:
        def predict(observation: Observation) -> Distribution:
            state = self.context.add_observation(
                self.context.create_state(len(observation["frames"])), observation
            )
            return predict_distribution(self.acting_critic, policy, observation | state)

        self.memory.optimize_initial_state(predict)

    def copy_weights(self, source: "TrainState") -> None:
        """Start from the networks and the memory of `source`, without its counters and optimizers."""
        tensors = source.acting_critic.state_dict()
        for critic in (self.critic, self.target_critic, self.acting_critic):
            critic.load_state_dict({key: tensors[key] for key in critic.state_dict()})
        self.memory.load_state_dict(source.memory.state_dict())
        self.return_range.load_state_dict(source.return_range.state_dict())

    @contextlib.contextmanager
    def enter_training_mode(self) -> Iterator[None]:
        critics = nn.ModuleList([self.critic, self.target_critic]).train()
        try:
            yield
        finally:
            critics.eval()

    @torch.no_grad()
    def require_finite(self) -> None:
        """Synchronizes with the device, so call it rarely."""
        if not sum((parameter.sum() for parameter in self.critic.parameters()), self.loss_sum).isfinite():
            raise DivergenceError(
                "The loss is NaN or infinite. Lower optimizer.lr, or set optimizer.max_norm; "
                "the last checkpoint is unchanged."
            )

    def _list_components(self, include_replay: bool) -> dict[str, Any]:
        components = {
            "critic": self.critic,
            "target_critic": self.target_critic,
            "optimizer": self.optimizer,
            "memory": self.memory,
            "metric_sums": self.metric_sums,
            "rng": self.rng,
            "episodes": self.episodes,
            "counters": self.counters,
            "return_range": self.return_range,
        }
        if self.acting_critic is not self.critic:
            components["acting_critic"] = self.acting_critic
        if self.actor_optimizer:
            components["actor_optimizer"] = self.actor_optimizer
        if self.predictor:
            components["predictor"] = self.predictor
        collection = {"actor": self.actor_modules, "replay": self.replay, "collector": self.collector}
        return components | collection if include_replay else components
