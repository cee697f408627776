"""Tasks of one continuous action, whose best value under CVaR has a closed form."""

from abc import abstractmethod
from statistics import NormalDist
from typing import Any

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from ..tensor_envs import States, TensorEnv


class SingleStepTask(TensorEnv):
    def __init__(self) -> None:
        self.observation_space: Any = Discrete(1)
        self.action_space = Box(0, 1, (1,))

    @abstractmethod
    def compute_rewards(self, actions: Tensor, noise: Tensor) -> Tensor: ...

    @abstractmethod
    def get_best_action(self, alpha: float) -> float:
        """The action that maximizes `CVaR(alpha)`."""

    def create_states(self, noise: Tensor) -> States:
        return {"index": torch.zeros_like(noise[:, 0], dtype=torch.int64)}

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        return states, self.compute_rewards(actions[:, 0].double(), noise[:, 0]), states["index"] == 0

    def observe_states(self, states: States) -> Tensor:
        return states["index"]


class Portfolio(SingleStepTask):
    """Invest `a` in an asset with return `N(2, 1)`, at a cost of `1.25 * a ** 2`."""

    def compute_rewards(self, actions: Tensor, noise: Tensor) -> Tensor:
        return actions * (2 + torch.special.ndtri(noise)) - 1.25 * actions**2

    def get_best_action(self, alpha: float) -> float:
        tail = NormalDist().pdf(NormalDist().inv_cdf(alpha)) / alpha if alpha < 1 else 0
        return max(2 - tail, 0) / 2.5


class Newsvendor(SingleStepTask):
    """Buy `a` units at 1 each, and sell them at 5 each, up to a demand that is uniform on `[0, 1]`."""

    def compute_rewards(self, actions: Tensor, noise: Tensor) -> Tensor:
        return 5 * actions.minimum(noise) - actions

    def get_best_action(self, alpha: float) -> float:
        return 0.8 * alpha
