"""The replay buffer and its samplers. Writes and reads have static shapes and no host synchronization."""

from .buffer import ReplayBuffer
from .mixture import ReplayMixture
from .samplers import PrioritizedSampler, Sampler, UniformSampler
from .storage import StreamStorage
from .windows import WindowSampler

TransitionSource = ReplayBuffer | ReplayMixture | WindowSampler
"""What a learner samples its batches from."""

__all__ = [
    "PrioritizedSampler",
    "ReplayBuffer",
    "ReplayMixture",
    "Sampler",
    "StreamStorage",
    "TransitionSource",
    "UniformSampler",
    "WindowSampler",
]
