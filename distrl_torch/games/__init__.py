"""Turn-based games as vector environments with a stream for each player."""

from .aec import PettingZoo
from .base import GameFactory
from .open_spiel import Hanabi, OpenSpiel

__all__ = ["GameFactory", "Hanabi", "OpenSpiel", "PettingZoo"]
