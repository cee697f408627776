"""Any Gymnasium environment."""

import contextlib
import functools
import importlib
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ..errors import UsageError, format_suggestion
from .base import EnvFactory, VectorEnv, VectorEnvOptions
from .checks import check_step_api, require_gymnasium_env
from .global_rng import GlobalRngState
from .spaces import EnvSpec
from .vector import GymVectorEnv
from .wrappers import BorrowedEnv, EnvConstructor, normalize_wrappers, wrap_constructor

TRANSPARENT_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker, BorrowedEnv)


class GymnasiumFactory(EnvFactory):
    @abstractmethod
    def get_constructor(self) -> EnvConstructor: ...

    def read_spec(self) -> EnvSpec:
        with GlobalRngState(0).activate(), contextlib.closing(self._make_env()) as env:
            check_step_api(env)
            vars(self)["is_batched"] = _find_batched_env(env) is not None  # this saves making another
            return EnvSpec.from_env(env)

    @functools.cached_property
    def is_batched(self) -> bool:
        with GlobalRngState(0).activate(), contextlib.closing(self._make_env()) as env:
            return _find_batched_env(env) is not None

    def create_batched_env(self) -> tuple[Any, int | None]:
        """The `TensorEnv` of a factory that `is_batched`, and any time limit that it declares."""
        with GlobalRngState(0).activate():
            found = _find_batched_env(self._make_env())
        assert found
        return found

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        return GymVectorEnv(self.get_constructor(), options)

    def _make_env(self) -> gymnasium.Env[Any, Any]:
        try:
            env = self.get_constructor()()
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise UsageError(f"Cannot make the environment {self.name}: {error}") from None
        require_gymnasium_env(env, self.name)
        return env


@dataclass(frozen=True)
class Gym(GymnasiumFactory):
    """`id` is a Gymnasium id, `module:id` to import a module first, or a function that makes one.

    `wrappers` apply in order. Each is a name, `{name: arguments}`, or a callable that takes an environment.
    """

    id: str | Callable[..., gymnasium.Env[Any, Any]]
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Any = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "wrappers", normalize_wrappers(self.wrappers))

    @property
    def name(self) -> str:
        if isinstance(self.id, str):
            return self.id.rpartition(":")[2]
        return getattr(self.id, "__name__", "custom").strip("<>")

    @property
    def is_built_in(self) -> bool:
        if callable(self.id) or self.wrappers:
            return False
        entry_point = self._find_registration().entry_point
        path = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
        return path.startswith(("gymnasium.envs.", "distrl_torch."))

    def get_constructor(self) -> EnvConstructor:
        if callable(self.id):
            return wrap_constructor(functools.partial(self.id, **self.kwargs), self.wrappers)
        spec = self._find_registration()
        if str(spec.entry_point).startswith("__main__:"):  # a worker process has another `__main__`
            spec = replace(spec, entry_point=load_env_creator(spec.entry_point))
        # The spec, unlike the id, is valid in a worker process. `AutoResetEnv` does its own checks.
        make_env = functools.partial(gymnasium.make, spec, **{"disable_env_checker": True, **self.kwargs})
        return wrap_constructor(make_env, self.wrappers)

    def _find_registration(self) -> Any:
        """An id without a version means the newest."""
        if module := str(self.id).rpartition(":")[0]:
            importlib.import_module(module)
        registry = gymnasium.registry
        matches = [spec for id, spec in registry.items() if self.name in (id, re.sub(r"-v\d+$", "", id))]
        if not matches:
            raise UsageError(
                f"There is no environment '{self.name}'. {format_suggestion(self.name, registry)}"
            )
        return max(matches, key=lambda spec: spec.version or 0)


@dataclass(frozen=True)
class MinAtar(GymnasiumFactory):
    """A MinAtar game (Young and Tian 2019), with its minimal action set and sticky actions."""

    game: str
    wrappers: Any = ()

    def __post_init__(self) -> None:
        games = ["asterix", "breakout", "freeway", "seaquest", "space_invaders"]
        object.__setattr__(self, "game", find_game(self.game, games))
        object.__setattr__(self, "wrappers", normalize_wrappers(self.wrappers))

    @property
    def is_built_in(self) -> bool:
        return not self.wrappers

    @property
    def name(self) -> str:
        return f"minatar_{self.game}"

    def get_constructor(self) -> EnvConstructor:
        return wrap_constructor(functools.partial(_make_minatar_env, self.game), self.wrappers)


def _find_batched_env(env: Any) -> tuple[Any, int | None] | None:
    limits = []
    while type(env) in TRANSPARENT_WRAPPERS:
        limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []  # it has no public form
        env = env.env
    is_tensor_env = hasattr(env, "advance_states")  # importing its class would import torch
    return (env, min(limits, default=None)) if is_tensor_env and getattr(env, "is_batched", False) else None


def find_game(name: str, games: list[str]) -> str:
    """The entry of `games` for a `name` such as `SpaceInvaders`, `ALE/Pong-v5` or `PongNoFrameskip-v4`."""
    stem = re.sub(r"^\w+/|(NoFrameskip|Deterministic)?-v\d+$", "", str(name).strip())
    key = re.sub(r"[^a-z0-9]", "", stem.lower())
    for game in games:
        if game.replace("_", "") == key:
            return game
    raise UsageError(f"There is no game '{name}'. {format_suggestion(key, games)}")


def _make_minatar_env(game: str) -> gymnasium.Env[Any, Any]:
    try:
        from minatar.gym import BaseEnv
    except ImportError:
        raise UsageError('MinAtar is an extra: pip install ".[minatar]"') from None

    class ReproducibleEnv(BaseEnv):  # type: ignore[misc]
        def reset(self, **arguments: Any) -> Any:
            self.game.last_action = 0  # otherwise a sticky action carries over from the last episode
            return super().reset(**arguments)

    return ReproducibleEnv(game, use_minimal_action_set=True)
