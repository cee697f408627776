"""PettingZoo's turn-based (AEC) environments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..envs.actions import read_mask
from ..errors import require
from .base import GameFactory
from .game import Game


class AECGame(Game):
    """An observation of the form `{"observation": ..., "action_mask": ...}` is passed on whole."""

    def __init__(self, env: Any) -> None:
        require(
            hasattr(env, "agent_iter") and not env.metadata.get("is_parallelizable"),
            f"{env} is a simultaneous-move game (a parallel environment, or one whose metadata has "
            "is_parallelizable), and only turn-based games are supported.",
        )
        self.env, self.names, self.player_count = env, list(env.possible_agents), len(env.possible_agents)
        self.observation_space, self.action_space = (
            get(self.names[0]) for get in (env.observation_space, env.action_space)
        )
        for name in self.names:
            require(
                spaces.flatdim(env.observation_space(name)) == spaces.flatdim(self.observation_space)
                and env.action_space(name) == self.action_space,
                f"The players share one network, but {name} has other spaces than {self.names[0]}.",
            )

    def reset(self, seed: int) -> None:
        self.env.reset(seed=seed)
        self.player = self.names.index(self.env.agent_selection)

    def observe(self, player: int) -> tuple[Any, Any]:
        observation = self.env.observe(name := self.names[player])
        return observation, read_mask(observation, self.env.infos.get(name, {}))

    def step(self, action: Any) -> tuple[np.ndarray, bool, bool]:
        """A player that is out of the game waits for its end."""
        env = self.env
        env.step(action)
        rewards = np.array([env.rewards.get(name, 0) for name in self.names], float)
        if all(env.terminations[name] or env.truncations[name] for name in env.agents):
            terminated = all(env.terminations[name] for name in env.agents)
            return rewards, terminated, not terminated
        while env.terminations[env.agent_selection] or env.truncations[env.agent_selection]:
            env.step(None)
        self.player = self.names.index(env.agent_selection)
        return rewards, False, False

    def close(self) -> None:
        self.env.close()


@dataclass(frozen=True)
class PettingZoo(GameFactory):
    """`factory(**kwargs)` makes an AEC environment."""

    factory: Callable[..., Any]
    kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        name = getattr(self.factory, "__name__", "custom").strip("<>")
        return self.factory.__module__.rpartition(".")[2] if name in ("env", "raw_env") else name

    def create_game(self) -> Game:
        return AECGame(self.factory(**self.kwargs))
