"""Sketches: finite-dimensional summaries of a distribution, with their losses."""

from .base import Sketch
from .categorical import Categorical
from .expectiles import Expectiles
from .implicit import FQF, IQN
from .moments import Moments
from .particles import MMD
from .quantiles import Quantiles

__all__ = ["FQF", "IQN", "MMD", "Categorical", "Expectiles", "Moments", "Quantiles", "Sketch"]
