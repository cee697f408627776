"""What users give as `env`, to an `EnvFactory`."""

from typing import Any

import gymnasium

from ..envs import EnvFactory, EnvInstance, EnvSpec, Gym, VectorEnvInstance
from ..envs.atari import is_atari_id
from ..envs.checks import MultiAgentEnvError, require_gymnasium_env
from ..errors import require
from ..games import PettingZoo
from .components import TrustPredicate, get_class_path, instantiate
from .defaults import Config, read_family


def build_env(value: Any, is_trusted: TrustPredicate) -> EnvFactory:
    env = instantiate(value, "env", is_trusted)
    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorEnvInstance(env)
    if not isinstance(env, type) and hasattr(env, "step"):
        require_gymnasium_env(env, "env")
        return EnvInstance(env)
    if not isinstance(env, EnvFactory):
        require(
            isinstance(env, str) or callable(env),
            f"env must be a Gymnasium id, an environment, or a function that makes one, not {env!r}.",
        )
        env = Gym(env)
    if isinstance(env, Gym) and _selects_atari(env):
        arguments = {"_target_": "distrl_torch.Atari", "game": env.name, **env.kwargs}
        return instantiate(arguments, "env.kwargs", is_trusted)
    return env


def read_env_spec(env: EnvFactory) -> tuple[EnvFactory, EnvSpec]:
    """Only calling a function shows that it makes a PettingZoo environment, so `env` may be replaced."""
    try:
        return env, env.read_spec()
    except MultiAgentEnvError:
        if not (isinstance(env, Gym) and callable(env.id) and not env.wrappers):
            raise
        game = PettingZoo(env.id, env.kwargs)
        return game, game.read_spec()


def read_env_defaults(
    env: EnvFactory, spec: EnvSpec, algorithm: Any = "auto", is_offline: bool = False
) -> Config:
    """The values that `auto` settings take for `env`."""
    return read_family(get_class_path(env), spec, algorithm, is_offline)


def _selects_atari(env: Gym) -> bool:
    """With the user's own wrappers, an Atari id is ale-py's environment without preprocessing."""
    if not isinstance(env.id, str) or env.wrappers or not is_atari_id(env.id.removeprefix("ale_py:")):
        return False
    registered = gymnasium.registry.get(env.name)
    return registered is None or str(registered.entry_point).startswith("ale_py.")
