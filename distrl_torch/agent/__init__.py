"""The agent, and loading one."""

from .core import Agent
from .datasets import load_dataset
from .loading import load

__all__ = ["Agent", "load", "load_dataset"]
