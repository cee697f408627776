"""The protocol of a tensor environment, and its Gymnasium interface."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

States = dict[str, Tensor]
"""The states of `E` episodes. Each tensor is `[E, ...]`."""


class TensorEnv(gymnasium.Env[Any, Any], ABC):
    """An environment as three pure functions of a batch. It is also a single Gymnasium environment.

    Set `observation_space` and `action_space` as usual. All randomness comes from `noise`: float64, uniform
    on `(0, 1)`, and `[E, noise_size]`. The functions follow the rules for captured code, and attributes
    that are tensors are moved to the agent's device.
    """

    noise_size = 1

    @abstractmethod
    def create_states(self, noise: Tensor) -> States:
        """The initial states."""

    @abstractmethod
    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        """The next states, the rewards, `[E]`, and whether each episode has terminated, `[E]`."""

    @abstractmethod
    def observe_states(self, states: States) -> Any:
        """The observations, `[E, ...]`: a tensor, or a dict or tuple of them, like `observation_space`."""

    @property
    def is_batched(self) -> bool:
        """False if a subclass has its own `reset` or `step`, which a batch would skip."""
        return type(self).reset is TensorEnv.reset and type(self).step is TensorEnv.step

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.states = self.create_states(self._draw_noise())
        return self._get_observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space = self.action_space
        actions = torch.from_numpy(np.array(action, space.dtype).reshape(1, *space.shape or ()))
        self.states, reward, terminated = self.advance_states(self.states, actions, self._draw_noise())
        return self._get_observation(), float(reward.detach()), bool(terminated), False, {}

    def _draw_noise(self) -> Tensor:
        return torch.from_numpy(self.np_random.random((1, self.noise_size)))

    def _get_observation(self) -> Any:
        return list_observations(self.observation_space, self.observe_states(self.states))[0]


def list_observations(space: Space[Any], batch: Any) -> list[Any]:
    """A copy of each row of `batch`, as a single Gymnasium environment returns it."""
    match space:
        case spaces.Dict():
            columns = [list_observations(subspace, batch[key]) for key, subspace in space.items()]
            return [dict(zip(space.keys(), row, strict=True)) for row in zip(*columns, strict=True)]
        case spaces.Tuple():
            return [*zip(*map(list_observations, space, batch), strict=True)]
        case spaces.Discrete():
            return batch.flatten().tolist()
    return [*batch.numpy(force=True).astype(space.dtype).reshape(-1, *space.shape or ())]
