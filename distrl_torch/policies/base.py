"""The interface of a policy."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..distributions import Distribution
from ..networks import Critic
from ..specs import Observation, TimeStep


class Policy(ABC):
    critic: Critic | None = None
    """The critic that `select_action` reads, if any."""

    @abstractmethod
    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        """Indices, `[B]`, or vectors, `[B, D]`. `encoding` is `critic(observation)`, if known."""

    def decide(self, observation: Observation) -> dict[str, Tensor]:
        """The `action`, and the `greedy_action` that would be taken without exploration."""
        return dict.fromkeys(("action", "greedy_action"), self.select_action(observation))

    def annotate_step(self, time_step: TimeStep[np.ndarray]) -> TimeStep[np.ndarray]:
        """Add to the observations any input of `select_action` that must be computed on the host."""
        return time_step


class ConstantPolicy(Policy):
    """The policy of an environment with one action."""

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        return torch.zeros_like(observation["action_mask"][:, 0], dtype=torch.int64)


def predict_distribution(critic: Critic, policy: Policy, observation: Observation) -> Distribution:
    """The return distributions, `[B]`, that `critic` predicts for the actions of `policy`."""
    encoding = critic(observation)
    action = policy.select_action(observation, encoding if policy.critic is critic else None)
    return critic.to_distribution(critic.compute_outputs(encoding, action))
