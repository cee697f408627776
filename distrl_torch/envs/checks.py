"""Check that an environment follows Gymnasium's API, and name the wrapper that converts it."""

import contextlib
import re
from typing import Any

import gymnasium
import numpy as np

from ..errors import EnvError, UsageError, require
from .actions import find_mask_method, read_action_space, read_mask

MAX_REWARD = 1e15
OLD_API_MESSAGE = (
    "The environment follows the old Gym API ({}). Gymnasium's `reset(seed=None, options=None)` returns "
    "(observation, info), and its `step` returns (observation, reward, terminated, truncated, info). "
    "Wrap it in shimmy.GymV21CompatibilityV0(env=env), or in shimmy.GymV26CompatibilityV0 for Gym 0.26."
)


class MultiAgentEnvError(UsageError):
    """A PettingZoo environment was given in place of a Gymnasium one."""


def require_gymnasium_env(env: Any, name: str) -> None:
    if hasattr(env, "possible_agents"):
        raise MultiAgentEnvError(
            f"{name} is a PettingZoo environment: pass a function that makes one, without `wrappers`."
        )
    require(
        not isinstance(env, gymnasium.vector.VectorEnv),
        f"{name} returned a vector environment: pass the vector environment itself as `env`.",
    )
    if not isinstance(env, gymnasium.Env):
        is_old_env = all(hasattr(env, attribute) for attribute in ("reset", "step", "action_space"))
        require(not is_old_env, OLD_API_MESSAGE.format(f"{type(env).__name__} is no gymnasium.Env"))
        raise UsageError(f"{name} returned {env!r}, not a gymnasium.Env.")


def check_step_api(env: gymnasium.Env[Any, Any]) -> None:
    """Reset `env` and take one step."""
    action, result = read_action_space(env.action_space), None
    try:
        result = env.reset(seed=0)
        if is_valid := isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict):
            mask = read_mask(*result, find_mask_method(env))
            result = env.step(action.sample_action(mask, np.random.default_rng(0)))  # type: ignore[assignment]
    except Exception as error:
        is_old_api = re.search(r"keyword argument '(seed|options)'|expected 5, got 4", str(error))
        require(not is_old_api, OLD_API_MESSAGE.format(error))
        return  # training meets the same error, and reports it with its cause
    require(is_valid, OLD_API_MESSAGE.format("`reset` returned no (observation, info) pair"))
    with contextlib.suppress(TypeError):
        require(len(result) == 5, OLD_API_MESSAGE.format(f"`step` returned {len(result)} values"))
        require_scalar_reward(result[1])


def require_scalar_reward(reward: Any) -> None:
    require(
        np.size(reward) == 1,
        f"The reward is a vector of shape {np.shape(reward)}, but a return is a scalar. Combine its entries "
        "with gymnasium.wrappers.TransformReward or mo_gymnasium.wrappers.LinearReward.",
    )


def read_reward(reward: Any) -> float:
    if not isinstance(reward, (float, int)):
        require_scalar_reward(reward)
        reward = np.asarray(reward).item()
    if not abs(reward) < MAX_REWARD:
        raise EnvError(f"The environment returned the reward {reward}; it must be finite and below 1e15.")
    return float(reward)
