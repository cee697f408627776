"""Exploration, as wrappers of another policy."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..specs import Observation, TimeStep
from .base import Policy


class Exploration(Policy):
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    @abstractmethod
    def perturb_action(self, action: Tensor, observation: Observation) -> Tensor: ...

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        return self.decide(observation)["action"]

    def decide(self, observation: Observation) -> dict[str, Tensor]:
        decision = self.policy.decide(observation)
        return decision | {"action": self.perturb_action(decision["action"], observation)}

    def annotate_step(self, time_step: TimeStep[np.ndarray]) -> TimeStep[np.ndarray]:
        return self.policy.annotate_step(time_step)


class EpsilonGreedy(Exploration):
    """With probability `epsilon`, a uniform unmasked action. It is a tensor so that a graph can read it."""

    def __init__(self, policy: Policy, epsilon: Tensor) -> None:
        super().__init__(policy)
        self.epsilon = epsilon

    def perturb_action(self, action: Tensor, observation: Observation) -> Tensor:
        if action.is_floating_point():
            random_action = torch.empty_like(action).uniform_(-1, 1)
            return torch.where(torch.rand_like(action[:, :1]) < self.epsilon, random_action, action)
        mask = observation["action_mask"]
        random_action = torch.rand(mask.shape, device=mask.device).add_(mask).argmax(-1)
        return torch.where(torch.rand(len(mask), device=mask.device) < self.epsilon, random_action, action)


class GaussianNoise(Exploration):
    """Adds noise of standard deviation `std` to a continuous action, and clips it to `[-1, 1]`."""

    def __init__(self, policy: Policy, std: float) -> None:
        super().__init__(policy)
        self.std = std

    def perturb_action(self, action: Tensor, observation: Observation) -> Tensor:
        return action.add(torch.randn_like(action), alpha=self.std).clamp_(-1, 1)
