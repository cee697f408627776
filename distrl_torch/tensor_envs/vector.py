"""A batch of episodes of one tensor environment, on a device."""

import copy
import functools
import operator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Tuple
from torch import Tensor, nn

from ..envs import VectorEnv, VectorEnvOptions
from ..envs.actions import ActionSpec
from ..envs.autoreset import AutoResetEnv, convert_env_errors
from ..envs.base import HostObservation
from ..envs.checks import MAX_REWARD
from ..errors import require
from ..specs import Observation, TimeStep, map_arrays
from .base import States, TensorEnv, list_observations
from .checks import (
    INVALID_STEP,
    RangeCheck,
    get_layout,
    require_array_layouts,
    require_pure_step,
    require_valid_step,
)
from .codec import TensorCodec
from .noise import compute_bits, compute_uniform


class TensorVectorEnv(VectorEnv):
    """Row `e` of `count` runs episodes `e`, `e + count`, and so on, each with its own stream of noise.

    Every tensor of its state is updated in place, so that a graph can replay `advance`.
    """

    def __init__(self, env: TensorEnv, options: VectorEnvOptions, device: torch.device) -> None:
        assert options.spec
        spec, count = options.spec, options.num_envs
        self.env, self.spec, self.count, self.options = copy.copy(env), spec, count, options
        require(
            not isinstance(env.action_space, Tuple),
            "A TensorEnv's action space cannot be a Tuple: use MultiDiscrete.",
        )
        self.host_env = env
        for name, value in vars(env).items():
            if isinstance(value, Tensor):
                setattr(self.env, name, value.to(device))
            elif isinstance(value, nn.Module):
                setattr(self.env, name, copy.deepcopy(value).requires_grad_(False).to(device))
        self.codec = TensorCodec(spec).to(device)
        self.seed = torch.zeros((), dtype=torch.int64, device=device)
        self.episode_indices = torch.arange(count, device=device)
        self.step_counts = torch.zeros_like(self.episode_indices)
        self.noise_offsets = torch.arange(env.noise_size, device=device)
        self.full_mask = torch.ones(count, spec.action.count, dtype=torch.bool, device=device)
        self.is_in_range = RangeCheck(spec, device)
        with convert_env_errors():
            self.states = {name: state.clone() for name, state in self._create_states().items()}
            require_pure_step(self._probe_step, self.states, count)

    def set_seed(self, seed: int) -> Self:
        self.seed.fill_(seed)
        return self

    @convert_env_errors()
    def reset(self) -> HostObservation:
        torch.arange(self.count, out=self.episode_indices)
        self.step_counts.zero_()
        map_arrays(Tensor.copy_, self.states, self._create_states())
        observation = self._observe(self.states)
        require((self.is_in_range(observation) & observation["action_mask"].any(1)).all(), INVALID_STEP)
        return self.get_observation()

    def step_async(self, actions: np.ndarray) -> None:
        self.time_step = self.advance(torch.from_numpy(actions).to(self.seed.device))

    def step_wait(self) -> TimeStep[np.ndarray]:
        time_step = require_valid_step(_copy_to_host(self.time_step))
        time_step.observation.update(self._list_raw_observations(self.states))
        time_step.final_observation.update(self.final_raw)
        return time_step

    @convert_env_errors()
    def advance(self, actions: Tensor) -> TimeStep[Tensor]:
        """A row whose result is malformed is neither `valid` nor `done`, so that no replay keeps it."""
        indices, counts = self.episode_indices, self.step_counts.add_(1)
        noise, initial_noise = self._compute_noise(
            torch.stack([indices, indices + self.count]), torch.stack([counts, counts * 0])
        )
        states, reward, terminated = self.env.advance_states(
            self.states, self.codec.decode_actions(actions), noise
        )
        limit, self.final_raw = self.options.max_episode_steps, self._list_raw_observations(states)
        done = terminated | (counts >= limit) if limit else terminated.clone()
        terminated, reward = terminated.clone(), reward.to(torch.float64, copy=True)  # they may be states
        final_observation, initial = self._observe(states), self.env.create_states(initial_noise)
        selected = {
            name: torch.where(done.view(-1, *[1] * (state.dim() - 1)), initial[name], state)
            for name, state in states.items()
        }
        map_arrays(Tensor.copy_, self.states, selected)
        indices.add_(done, alpha=self.count)
        counts.masked_fill_(done, 0)
        observation = self._observe(self.states)
        is_valid = (reward.abs() < MAX_REWARD) & observation["action_mask"].any(1)
        is_valid = is_valid & self.is_in_range(observation) & self.is_in_range(final_observation)
        learning_reward = (reward.sign() if self.spec.clips_rewards else reward).float()
        return TimeStep(
            observation, final_observation, learning_reward, reward, terminated, done & is_valid, is_valid
        )

    def get_snapshot(self) -> Any:
        return map_arrays(lambda tensor: tensor.to("cpu", copy=True), self._list_state())

    def restore_snapshot(self, snapshot: Any) -> HostObservation | None:
        snapshot = self._convert_episodes(snapshot) if isinstance(snapshot, list) else snapshot
        if not snapshot or get_layout(snapshot["states"]) != get_layout(self.states):
            return None
        map_arrays(Tensor.copy_, self._list_state(), snapshot)
        return self.get_observation()

    def get_observation(self) -> HostObservation:
        return _copy_to_host(self._observe(self.states)) | self._list_raw_observations(self.states)

    def close(self) -> None:
        """It holds only tensors, and can be reset again."""

    def _convert_episodes(self, episodes: list[dict[str, Any]]) -> dict[str, Any] | None:
        """From the snapshot of single environments, which format 1 holds, by repeating its actions."""
        options, states = replace(self.options, seed=int(self.seed)), []
        for index, episode in enumerate(episodes):
            single = AutoResetEnv(lambda: copy.copy(self.host_env), options, index)
            if single.restore_snapshot(episode) is None:
                return None
            states.append(single.env.get_wrapper_attr("states"))
        return {
            "episode_indices": torch.tensor([episode["episode_index"] for episode in episodes]),
            "steps": torch.tensor([len(episode["actions"]) for episode in episodes]),
            "states": map_arrays(lambda *rows: torch.cat(rows), *states),
        }

    def _list_state(self) -> dict[str, Any]:
        return {"episode_indices": self.episode_indices, "steps": self.step_counts, "states": self.states}

    def _create_states(self) -> States:
        return self.env.create_states(self._compute_noise(self.episode_indices, self.step_counts))

    def _compute_noise(self, episode_indices: Tensor, step_counts: Tensor) -> Tensor:
        positions = self.noise_offsets.add(step_counts.unsqueeze(-1), alpha=self.env.noise_size)
        return compute_uniform(compute_bits(self.seed, episode_indices).unsqueeze(-1), positions)

    def _observe(self, states: States) -> Observation:
        raw = self.env.observe_states(states)
        values = [functools.reduce(operator.getitem, array.path, raw) for array in self.spec.arrays]
        require_array_layouts(self.spec, values, self.count)
        mask = self.full_mask
        if isinstance(raw, dict) and "action_mask" in raw and isinstance(self.spec.action, ActionSpec):
            actual, expected = list(raw["action_mask"].shape), [self.count, *self.spec.action.counts]
            require(actual == expected, f"The action mask has shape {actual}, not {expected}.")
            mask = raw["action_mask"].flatten(1) != 0
        return self.codec.encode_arrays(values) | {"action_mask": mask}

    def _list_raw_observations(self, states: States) -> HostObservation:
        if not self.options.keep_raw_observations:
            return {}
        rows = list_observations(self.env.observation_space, self.env.observe_states(states))
        return {"raw": np.fromiter(rows, object)}

    def _probe_step(self) -> tuple[States, Tensor, Tensor]:
        shape, dtype = self.spec.action.encoding
        encoded = self.seed.new_zeros(self.count, *shape, dtype=getattr(torch, dtype))
        noise = self._compute_noise(self.episode_indices, self.step_counts + 1)
        return self.env.advance_states(self._create_states(), self.codec.decode_actions(encoded), noise)


def _copy_to_host(tensors: Any) -> Any:
    return map_arrays(lambda tensor: tensor.numpy(force=True).copy(), tensors)
