"""Calibration of predicted return distributions against observed returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..distributions import Atoms
from ..distributions.distances import cramer
from ..seeds import derive_seed
from ..training.evaluation import Evaluation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOMINAL_COVERAGES = (0.5, 0.8, 0.9, 0.95)
LEVELS = np.linspace(0, 1, 21)
RELATIVE_BANDWIDTH = 0.1
"""The smoothing kernel's standard deviation, relative to that of the observed returns."""


@dataclass(frozen=True)
class Calibration:
    ranks: np.ndarray
    """The predicted CDF at each observed return (PIT values): uniform if calibrated."""
    crps: float
    """The mean continuous ranked probability score, in reward units. Lower is better."""
    unseen: float
    """The mean discount factor at truncation. Near 1, the returns are mostly bootstrapped predictions."""

    @property
    def coverage(self) -> dict[float, float]:
        """The fraction of observed returns in each central prediction interval."""
        offsets = abs(self.ranks - 0.5)
        return {nominal: float(np.mean(offsets <= nominal / 2)) for nominal in NOMINAL_COVERAGES}

    @property
    def reliability(self) -> np.ndarray:
        """The fraction of observed returns below the predicted quantile at each of `LEVELS`."""
        return (self.ranks <= LEVELS[:, None]).mean(1)

    def to_dict(self) -> dict[str, Any]:
        return {
            "coverage": {str(nominal): fraction for nominal, fraction in self.coverage.items()},
            "crps": self.crps,
            "unseen": self.unseen,
            "reliability": self.reliability.tolist(),
        }

    def plot(self, axes: Axes | None = None) -> Axes:
        from .plots import plot_reliability  # matplotlib is slow to import

        return plot_reliability(self.reliability, axes)

    def __repr__(self) -> str:
        coverage = ", ".join(f"{nominal:.0%}: {fraction:.0%}" for nominal, fraction in self.coverage.items())
        return f"Calibration(coverage {coverage}; CRPS {self.crps:.4g}; unseen {self.unseen:.2g})"


def compute_calibration(evaluation: Evaluation, seed: int = 0) -> Calibration:
    """Compare predicted and observed returns, after adding the same Gaussian noise to both.

    The noise preserves calibration, and keeps small errors from biasing the ranks of discrete returns.
    """
    atoms = evaluation.predicted.atoms().sorted()
    predicted = Atoms(atoms.values.cpu().double(), atoms.probs.cpu().double())
    observed = torch.from_numpy(evaluation.realized)
    min_bandwidth = max(1e-4 * abs(evaluation.realized).max(), 1e-30)
    bandwidth = max(RELATIVE_BANDWIDTH * evaluation.realized.std(), min_bandwidth)
    noise = torch.from_numpy(np.random.default_rng(derive_seed(seed, "blur")).standard_normal(len(observed)))
    z_scores = (observed[:, None] - predicted.values) / bandwidth + noise[:, None]
    ranks = predicted.expect(torch.special.ndtr(z_scores))
    crps = cramer(predicted, Atoms.of(observed[:, None])).square().mean()
    return Calibration(ranks.clamp(0, 1).numpy(), float(crps), float(evaluation.bootstrap_discounts.mean()))
