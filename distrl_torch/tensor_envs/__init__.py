"""Environments that are batched tensor code, and so step on the agent's device."""

from .base import States, TensorEnv
from .checks import require_valid_step
from .codec import TensorCodec
from .vector import TensorVectorEnv

__all__ = ["States", "TensorCodec", "TensorEnv", "TensorVectorEnv", "require_valid_step"]
