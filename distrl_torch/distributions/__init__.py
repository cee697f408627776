"""Batched return distributions. Batch axes come first and the atom axis is last."""

from .atoms import Atoms, LazyDistribution, to_distribution
from .base import Distribution, bellman
from .constant import Constant
from .normalizer import ReturnNormalizer

__all__ = [
    "Atoms",
    "Constant",
    "Distribution",
    "LazyDistribution",
    "ReturnNormalizer",
    "bellman",
    "to_distribution",
]
