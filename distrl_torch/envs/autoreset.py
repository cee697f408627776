"""Single Gymnasium environments that reset within the step that ends an episode."""

import contextlib
import copy
import logging
import math
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium

from ..errors import DistRLError, EnvError, require
from ..seeds import derive_seed
from .actions import find_mask_method, read_mask
from .base import VectorEnvOptions
from .checks import read_reward
from .global_rng import read_global_rng, seed_global_rng
from .info import LIFE_LOST, InfoValue, read_info_values
from .normalization import Normalizers, Statistics
from .spaces import EnvSpec
from .wrappers import EnvConstructor

log = logging.getLogger(__name__)

MAX_SNAPSHOT_STEPS = 100_000
"""The longest episode that a snapshot can restore."""
RNG_PROBE_STEPS = 16
"""The global generators are seeded at every step only if the environment draws from them this early."""

ObservationRow = dict[str, Any]
"""One environment's encoded observation, its action mask and, if requested, its raw observation."""


def encode_row(spec: EnvSpec, options: VectorEnvOptions, raw: Any, mask: Any, done: bool) -> ObservationRow:
    row = spec.encode_observation(raw) | {"action_mask": spec.action.encode_mask(mask)}
    if mask is not None and not done and not row["action_mask"].any():
        raise EnvError("The action mask allows no action, but the episode is not done.")
    if options.keep_raw_observations:
        row["raw"] = copy.deepcopy(raw) if done else raw  # `reset` may overwrite the same buffer
    return row


@contextlib.contextmanager
def convert_env_errors() -> Iterator[None]:
    try:
        yield
    except DistRLError as error:
        raise EnvError(str(error)) from error.__cause__
    except Exception as error:
        raise EnvError(f"The environment raised {error!r}.") from error


class AutoResetEnv:
    """Environment `index` of `num_envs` runs episodes `index`, `index + num_envs`, and so on.

    Each episode has its own seed, so its index and its actions are enough to reproduce it.
    """

    def __init__(self, make_env: EnvConstructor, options: VectorEnvOptions, index: int) -> None:
        seed_global_rng(derive_seed(options.seed, "make", index))
        self.env, self.options = _make_rendering_env(make_env) if options.render else make_env(), options
        self.spec = options.spec or EnvSpec.from_env(self.env)
        self.mask_method, self.normalizers = find_mask_method(self.env), Normalizers(self.env)
        declared_limit = self.env.spec and self.env.spec.max_episode_steps
        self.max_steps = declared_limit or options.max_episode_steps or math.inf
        self.episode_index, self.step_count, self.episode_return = index, 0, 0.0
        self.actions: list[Any] = []
        self.initial_statistics: Statistics = []
        self.remaining_probe_steps, self.uses_global_rng, self.can_render = RNG_PROBE_STEPS, False, True

    def reset(self) -> ObservationRow:
        self.step_count, self.actions, self.episode_return = 0, [], 0.0
        self.initial_statistics = self.normalizers.get_statistics()
        self.episode_seed = derive_seed(self.options.seed, self.episode_index)
        raw, info = self._call_seeded(lambda seed: self.env.reset(seed=seed), self.episode_seed)
        return encode_row(self.spec, self.options, raw, read_mask(raw, info, self.mask_method), False)

    def step(self, action: Any) -> tuple[ObservationRow, ObservationRow, float, bool, bool, list[InfoValue]]:
        """The observation, the final one, the reward, `terminated`, `done` and the numbers in `info`."""
        self.step_count += 1
        result = self._call_seeded(self.env.step, self.spec.action.decode_action(action))
        raw, reward, terminated, truncated, info = result
        self.episode_return += (reward := read_reward(reward))
        if self.step_count <= MAX_SNAPSHOT_STEPS:
            self.actions.append(action)
        done = bool(terminated or truncated or self.step_count >= self.max_steps)
        mask = read_mask(raw, info, None if terminated else self.mask_method)
        observation = final_observation = encode_row(self.spec, self.options, raw, mask, done)
        terminated = bool(terminated or (LIFE_LOST in info and not done))
        info_values = list(read_info_values(info)) if info else []  # before `reset` can overwrite `info`
        if done:
            self.episode_index += self.options.num_envs
            observation = self.reset()
        return observation, final_observation, reward, terminated, done, info_values

    def get_snapshot(self) -> dict[str, Any] | None:
        if self.step_count > MAX_SNAPSHOT_STEPS:
            return None
        return {
            "episode_index": self.episode_index,
            "actions": list(self.actions),
            "episode_return": self.episode_return,
            "statistics": self.initial_statistics,
        }

    def restore_snapshot(self, snapshot: dict[str, Any]) -> ObservationRow | None:
        """Repeat the episode's actions. None if one is masked or ends the episode, or the return differs."""
        self.episode_index = snapshot["episode_index"]
        self.normalizers.load_statistics(snapshot.get("statistics", []))
        observation = self.reset()
        for action in snapshot["actions"]:
            if not self.spec.action.is_allowed(action, observation["action_mask"]):
                return None
            observation, *_, done, _ = self.step(action)
            if done:
                return None
        return observation if snapshot.get("episode_return") in (None, self.episode_return) else None

    def get_statistics(self) -> Statistics:
        return self.normalizers.get_statistics()

    def load_statistics(self, statistics: Statistics, freeze: bool) -> None:
        self.normalizers.load_statistics(statistics, freeze)

    def render(self) -> Any:
        try:
            return self.env.render() if self.can_render and self.env.render_mode == "rgb_array" else None
        except Exception as error:
            log.warning(
                "`render` raised %r, so the video shows observations. Let `env` take `render_mode`.", error
            )
            self.can_render = False
            return None

    def get_action_names(self) -> list[str] | None:
        names: list[Any] = getattr(self.env.unwrapped, "get_action_meanings", list)()
        return [str(name).lower() for name in names] if len(names) == self.spec.action.count else None

    def close(self) -> None:
        self.normalizers.unfreeze()
        self.env.close()

    def _call_seeded(self, method: Any, argument: Any) -> Any:
        """Draws from the global generators depend on the episode and the step, not on other environments."""
        if not (self.uses_global_rng or self.remaining_probe_steps):
            return method(argument)
        seed_global_rng(derive_seed(self.episode_seed, self.step_count))
        if self.uses_global_rng:
            return method(argument)
        state, result = read_global_rng(), method(argument)
        self.uses_global_rng = read_global_rng() != state
        self.remaining_probe_steps -= 1
        return result


def _make_rendering_env(make_env: EnvConstructor) -> gymnasium.Env[Any, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            env = make_env(render_mode="rgb_array")
    except Exception:  # it takes no `render_mode`, or not this one
        env = make_env()
    if "rgb_array" in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = "rgb_array"
    return env


class EnvGroup:
    """Several environments in this process. `collect` runs the call that `submit` names."""

    def __init__(self, make_env: EnvConstructor, options: VectorEnvOptions, indices: range) -> None:
        self.envs: list[AutoResetEnv] = []
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            with convert_env_errors():
                for index in indices:
                    self.envs.append(AutoResetEnv(make_env, options, index))
            stack.pop_all()
        require(
            len({id(env.env.unwrapped) for env in self.envs}) == len(self.envs),
            f"`env` returned the same object for {len(self.envs)} environments, as `lambda: env` does. Pass "
            "the instance itself, as in Agent(env), or a function that makes a new environment at each call.",
        )

    def submit(self, method: str, arguments: list[tuple[Any, ...]]) -> None:
        self.request = getattr(AutoResetEnv, method), arguments

    def collect(self) -> list[Any]:
        method, arguments = self.request
        with convert_env_errors():
            return [method(env, *row) for env, row in zip(self.envs, arguments, strict=True)]

    def close(self) -> None:
        for env in self.envs:
            env.close()
