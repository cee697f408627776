"""Risk measures: functions from a distribution to a score. Higher is better."""

from .base import Risk
from .distortions import CPW, CVaR, Distortion, MeanCVaR, Power, VaR, Wang
from .entropic import Entropic, EVaR
from .moments import Expectile, Mean, MeanVariance
from .static import StaticCVaR

__all__ = [
    "CPW",
    "CVaR",
    "Distortion",
    "EVaR",
    "Entropic",
    "Expectile",
    "Mean",
    "MeanCVaR",
    "MeanVariance",
    "Power",
    "Risk",
    "StaticCVaR",
    "VaR",
    "Wang",
]
