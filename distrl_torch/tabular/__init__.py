"""Exact solvers for finite MDPs, in float64, with the same sketches as the networks."""

from ..distributions.distances import cramer, wasserstein
from .checks import Check, check_sketch
from .dp import Solution, apply, control, evaluate
from .env import MDPEnv
from .exact import characteristic, unprojected
from .functionals import CDF, AtLeast, Cumulants, cumulants
from .imputations import as_samples, fit_categorical, fit_expectiles
from .linear import categorical_fixed_point, moments
from .mdp import MDP
from .sampling import monte_carlo, td
from .static import StaticSolution, static_cvar

__all__ = [
    "CDF",
    "MDP",
    "AtLeast",
    "Check",
    "Cumulants",
    "MDPEnv",
    "Solution",
    "StaticSolution",
    "apply",
    "as_samples",
    "categorical_fixed_point",
    "characteristic",
    "check_sketch",
    "control",
    "cramer",
    "cumulants",
    "evaluate",
    "fit_categorical",
    "fit_expectiles",
    "moments",
    "monte_carlo",
    "static_cvar",
    "td",
    "unprojected",
    "wasserstein",
]
