"""The interface of a turn-based game, and the factory of its vector environment."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod

from ..envs import EnvFactory, EnvSpec, VectorEnv, VectorEnvOptions
from .game import Game
from .vector import GameVectorEnv, Opponent


class GameFactory(EnvFactory, ABC):
    """All players share one agent, unless `with_opponent` gives it a single seat."""

    @abstractmethod
    def create_game(self) -> Game: ...

    def read_spec(self) -> EnvSpec:
        with contextlib.closing(self.create_game()) as game:
            spec = EnvSpec.from_spaces(game.observation_space, game.action_space)
            return dataclasses.replace(spec, player_count=game.player_count)

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        return GameVectorEnv(self.create_game, options)

    def with_opponent(self, opponent: Opponent) -> "GameFactory":
        return _OpposedGame(self, opponent)


@dataclasses.dataclass(frozen=True)
class _OpposedGame(GameFactory):
    game: GameFactory
    opponent: Opponent

    @property
    def name(self) -> str:
        return self.game.name

    def create_game(self) -> Game:
        return self.game.create_game()

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        return GameVectorEnv(self.create_game, options, self.opponent)
