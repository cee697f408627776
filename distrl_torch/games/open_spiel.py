"""OpenSpiel's sequential games (Lanctot et al. 2019)."""

import random
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from ..errors import UsageError, format_suggestion, require, require_count
from .base import GameFactory
from .game import Game

HANABI_VARIANTS = {
    "full": {},
    "small": {"colors": 2, "hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1},
    "very_small": {"colors": 1, "hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1},
}


class OpenSpielGame(Game):
    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        try:
            import pyspiel
        except ImportError:
            raise UsageError('OpenSpiel is an extra: pip install ".[open_spiel]"') from None
        names = pyspiel.registered_names()
        require(name in names, f"There is no OpenSpiel game '{name}'. {format_suggestion(name, names)}")
        try:
            self.game = pyspiel.load_game(name, parameters)
        except pyspiel.SpielError as error:
            raise UsageError(f"OpenSpiel cannot load {name}: {error}") from None
        kind = self.game.get_type()
        require(
            kind.dynamics == kind.Dynamics.SEQUENTIAL,
            f"{name} is a simultaneous-move game, and only turn-based games are supported.",
        )
        require(
            kind.provides_observation_tensor,
            f"{name} has no observation tensor, so a network cannot read it.",
        )
        self.observation_space = spaces.Box(-np.inf, np.inf, tuple(self.game.observation_tensor_shape()))
        self.action_space = spaces.Discrete(self.game.num_distinct_actions())
        self.player_count, self.shape = self.game.num_players(), self.game.observation_tensor_shape()

    def reset(self, seed: int) -> None:
        self.state, self.rng = self.game.new_initial_state(), random.Random(seed)
        self.returns = np.zeros(self.player_count)
        self._play_chance_moves()

    def observe(self, player: int) -> tuple[Any, Any]:
        observation = np.array(self.state.observation_tensor(player), np.float32).reshape(self.shape)
        return observation, np.array(self.state.legal_actions_mask(player), bool)

    def step(self, action: Any) -> tuple[np.ndarray, bool, bool]:
        self.state.apply_action(action)
        self._play_chance_moves()
        previous, self.returns = self.returns, np.array(self.state.returns())
        return self.returns - previous, self.state.is_terminal(), False

    def _play_chance_moves(self) -> None:
        while self.state.is_chance_node():
            outcomes, probs = zip(*self.state.chance_outcomes(), strict=True)
            self.state.apply_action(self.rng.choices(outcomes, probs)[0])
        self.player = self.state.current_player()


@dataclass(frozen=True)
class OpenSpiel(GameFactory):
    """The OpenSpiel game named `game`, with its `parameters`. Observations are its observation tensors."""

    game: str
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.game

    @property
    def is_built_in(self) -> bool:
        return True

    def create_game(self) -> Game:
        return OpenSpielGame(self.game, self.parameters)


@dataclass(frozen=True)
class Hanabi(GameFactory):
    """The three sizes of Bard et al. (2020). Losing the last life takes the score back to 0."""

    variant: Literal["full", "small", "very_small"] = "full"
    players: int = 2

    def __post_init__(self) -> None:
        require(
            self.variant in HANABI_VARIANTS,
            f"variant must be one of {[*HANABI_VARIANTS]}, not {self.variant!r}.",
        )
        # The ten cards of one color deal at most four hands, with cards left to draw.
        require_count("players", self.players, 2, 4 if self.variant == "very_small" else 5)

    @property
    def name(self) -> str:
        return f"hanabi_{self.variant}_{self.players}p"

    @property
    def is_built_in(self) -> bool:
        return True

    def create_game(self) -> Game:
        return OpenSpielGame("hanabi", {"players": self.players, **HANABI_VARIANTS[self.variant]})
