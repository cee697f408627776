"""Environments that the user has already made. They are reset and stepped, but never copied or closed."""

import copy
import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ..errors import require
from ..specs import TimeStep
from .actions import read_mask
from .autoreset import ObservationRow, convert_env_errors, encode_row
from .base import EnvFactory, HostObservation, VectorEnv, VectorEnvOptions
from .checks import read_reward
from .gym import GymnasiumFactory
from .info import read_vector_info_values
from .normalization import Normalizers, Statistics
from .spaces import EnvSpec
from .vector import stack_observations
from .wrappers import BorrowedEnv, EnvConstructor


@dataclass(frozen=True)
class EnvInstance(GymnasiumFactory):
    env: Any

    @property
    def name(self) -> str:
        return _get_name(self.env)

    @property
    def max_instances(self) -> int:
        return 1

    def get_constructor(self) -> EnvConstructor:
        return functools.partial(BorrowedEnv, self.env)

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        return super().create_vector_env(dataclasses.replace(options, workers=0))


@dataclass(frozen=True)
class VectorEnvInstance(EnvFactory):
    env: Any

    @property
    def name(self) -> str:
        return _get_name(self.env)

    @property
    def max_instances(self) -> int:
        return int(self.env.num_envs)

    @property
    def min_instances(self) -> int:
        return self.max_instances

    def read_spec(self) -> EnvSpec:
        return EnvSpec.from_env(_InitialObservations(self.env))

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        require(
            options.num_envs == self.max_instances,
            f"`env` steps {self.max_instances} environments together, and {options.num_envs} were requested. "
            "Omit num_envs, or pass a function that makes one environment as `env`.",
        )
        return VectorEnvAdapter(self.env, dataclasses.replace(options, spec=options.spec or self.read_spec()))


class _InitialObservations(gymnasium.Env[Any, Any]):
    """The first environment of a vector, which cannot be stepped alone."""

    def __init__(self, env: Any) -> None:
        self.vector_env, self.metadata = env, {"stacks_frames": False}
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return next(iterate(self.vector_env.observation_space, self.vector_env.reset(seed=seed)[0])), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.reset(seed=0)[0], 0.0, False, True, {}


class VectorEnvAdapter(VectorEnv):
    """A Gymnasium vector environment in any autoreset mode.

    In next-step mode, an episode's last transition is not `done`. The next step is `done` and not `valid`.
    """

    def __init__(self, env: Any, options: VectorEnvOptions) -> None:
        assert options.spec is not None
        self.env, self.options, self.spec, self.normalizers = env, options, options.spec, Normalizers(env)
        # Instances of a class may share `metadata`, so the attribute comes first.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self.mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        is_composite = isinstance(
            env.unwrapped, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv
        )
        self.has_mask_method = is_composite and all(env.unwrapped.call("has_wrapper_attr", "action_masks"))
        env_spec = env.unwrapped.get_attr("spec")[0] if is_composite else env.spec
        declared_limit = env_spec and env_spec.max_episode_steps
        self.max_steps = math.inf if declared_limit else options.max_episode_steps or math.inf

    def reset(self) -> HostObservation:
        self.is_resetting = self.terminated = np.zeros(self.env.num_envs, bool)
        self.step_counts = np.zeros(self.env.num_envs, int)
        with convert_env_errors():
            self.rows = self._encode_rows(*self.env.reset(seed=self.options.seed), done=self.is_resetting)
        return stack_observations(self.rows)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = [*map(self.spec.action.decode_action, actions.tolist())]

    @convert_env_errors()
    def step_wait(self) -> TimeStep[np.ndarray]:
        space, valid = self.env.single_action_space, ~self.is_resetting
        buffer: Any = create_empty_array(space, len(valid))
        actions = concatenate(space, self.actions, buffer)
        raw, rewards, terminated, truncated, info = self.env.step(actions)
        reward, terminated = np.array([*map(read_reward, rewards)]) * valid, np.array(terminated, bool)
        ended = terminated | np.array(truncated, bool)
        rows = self._encode_rows(raw, info, done=ended & (self.mode != AutoresetMode.SAME_STEP))
        final_rows, done, self.step_counts = list(rows), ended, self.step_counts + valid
        needs_reset = ~ended & (self.step_counts >= self.max_steps)
        has_reset = ended & (self.mode == AutoresetMode.SAME_STEP)
        self.info_values = [
            *read_vector_info_values(info, valid & ~has_reset),
            *read_vector_info_values(info.get("final_info", {}), has_reset),
        ]
        if self.mode == AutoresetMode.SAME_STEP:
            for index in np.flatnonzero(ended).tolist():
                final = info["final_obs"][index]
                mask = read_mask(final, _select_info(info.get("final_info", {}), index))
                final_rows[index] = encode_row(self.spec, self.options, final, mask, done=True)
        elif self.mode == AutoresetMode.NEXT_STEP:
            for index in np.flatnonzero(~valid).tolist():
                final_rows[index] = self.rows[index]
            for index in np.flatnonzero(
                ended
            ).tolist():  # the next action is ignored, but one must be allowed
                rows[index] = rows[index] | {"action_mask": self.spec.action.encode_mask(None)}
            done, terminated, self.is_resetting = ~valid, np.where(valid, terminated, self.terminated), ended
        else:
            needs_reset |= ended
        if needs_reset.any():
            initial_rows = self._encode_rows(
                *self.env.reset(options={"reset_mask": needs_reset}), done=~needs_reset
            )
            rows = [
                new if flag else old for flag, new, old in zip(needs_reset, initial_rows, rows, strict=True)
            ]
        self.rows, self.terminated, done = rows, terminated, done | needs_reset
        self.step_counts[done] = 0
        observations = stack_observations(rows), stack_observations(final_rows)
        learning_reward = np.sign(reward) if self.spec.clips_rewards else reward
        return TimeStep(*observations, learning_reward, reward, terminated, done, valid)

    def get_statistics(self) -> Statistics:
        return self.normalizers.get_statistics()

    def load_statistics(self, statistics: Statistics, freeze: bool) -> None:
        self.normalizers.load_statistics(statistics, freeze)

    def close(self) -> None:
        self.normalizers.unfreeze()

    def _encode_rows(self, raw: Any, info: dict[str, Any], *, done: np.ndarray) -> list[ObservationRow]:
        masks = self.env.unwrapped.call("action_masks") if self.has_mask_method else [None] * len(done)
        rows = []
        raw = copy.deepcopy(raw) if self.options.keep_raw_observations else raw
        for index, observation in enumerate(iterate(self.env.observation_space, raw)):
            mask = read_mask(observation, _select_info(info, index))
            mask = masks[index] if mask is None else mask
            rows.append(encode_row(self.spec, self.options, observation, mask, done[index]))
        return rows


def _select_info(info: dict[str, Any], index: int) -> dict[str, Any]:
    """The action mask of one environment, from a vector environment's `info`."""
    has_mask = "action_mask" in info and ("_action_mask" not in info or info["_action_mask"][index])
    return {"action_mask": info["action_mask"][index]} if has_mask else {}


def _get_name(env: Any) -> str:
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
