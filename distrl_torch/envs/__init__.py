"""Gymnasium and ALE environments as vector environments of NumPy arrays."""

from .atari import Atari
from .base import EnvFactory, VectorEnv, VectorEnvOptions
from .gym import Gym, MinAtar
from .instances import EnvInstance, VectorEnvInstance
from .logged import NoEnv
from .spaces import EnvSpec

__all__ = [
    "Atari",
    "EnvFactory",
    "EnvInstance",
    "EnvSpec",
    "Gym",
    "MinAtar",
    "NoEnv",
    "VectorEnv",
    "VectorEnvInstance",
    "VectorEnvOptions",
]
