"""One running game."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import Space


class Game(ABC):
    """Players are numbered from 0, and have the same spaces. The game plays any chance moves itself."""

    observation_space: Space[Any]
    action_space: Space[Any]
    player_count: int
    player: int
    """Whose turn it is."""

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def observe(self, player: int) -> tuple[Any, Any]:
        """The player's observation, and its action mask or None."""

    @abstractmethod
    def step(self, action: Any) -> tuple[np.ndarray, bool, bool]:
        """Each player's reward, and whether the game has terminated or been truncated."""

    def close(self) -> None:  # noqa: B027
        """Release any resources."""
