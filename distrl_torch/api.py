"""The names that `distrl_torch` offers."""

from .agent import Agent, load, load_dataset
from .datasets import Dataset
from .distributions import Atoms, Distribution
from .distributions.distances import cramer, wasserstein
from .envs import Atari, Gym, MinAtar
from .errors import CoverageError, DistRLError, DivergenceError, EnvError, UsageError
from .games import Hanabi, OpenSpiel, PettingZoo
from .networks import MLP, Contrast, Flatten, Hybrid, Impala, Nature, SmallConv
from .offline import evaluate_offline
from .risk import Entropic, EVaR, Expectile, Mean, MeanVariance, Risk, StaticCVaR
from .risk.distortions import CPW, CVaR, Distortion, MeanCVaR, Power, VaR, Wang
from .runs import train
from .sketches import FQF, IQN, MMD, Categorical, Expectiles, Moments, Quantiles, Sketch
from .tensor_envs import TensorEnv

__all__ = [
    "CPW",
    "FQF",
    "IQN",
    "MLP",
    "MMD",
    "Agent",
    "Atari",
    "Atoms",
    "CVaR",
    "Categorical",
    "Contrast",
    "CoverageError",
    "Dataset",
    "DistRLError",
    "Distortion",
    "Distribution",
    "DivergenceError",
    "EVaR",
    "Entropic",
    "EnvError",
    "Expectile",
    "Expectiles",
    "Flatten",
    "Gym",
    "Hanabi",
    "Hybrid",
    "Impala",
    "Mean",
    "MeanCVaR",
    "MeanVariance",
    "MinAtar",
    "Moments",
    "Nature",
    "OpenSpiel",
    "PettingZoo",
    "Power",
    "Quantiles",
    "Risk",
    "Sketch",
    "SmallConv",
    "StaticCVaR",
    "TensorEnv",
    "UsageError",
    "VaR",
    "Wang",
    "cramer",
    "evaluate_offline",
    "load",
    "load_dataset",
    "train",
    "wasserstein",
]
