"""Networks: preprocessing, encoders, heads, and the critics that combine them."""

from .continuous import ContinuousCritic, GaussianActor
from .critic import Critic, DiscreteCritic, gather_actions
from .encoders import MLP, Contrast, Encoder, Flatten, Hybrid, Impala, Nature, SmallConv
from .heads import Architecture

__all__ = [
    "MLP",
    "Architecture",
    "ContinuousCritic",
    "Contrast",
    "Critic",
    "DiscreteCritic",
    "Encoder",
    "Flatten",
    "GaussianActor",
    "Hybrid",
    "Impala",
    "Nature",
    "SmallConv",
    "gather_actions",
]
