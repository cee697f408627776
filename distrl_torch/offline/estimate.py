"""The estimate, and the choice of an estimator."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch

from ..analysis.summary import STATISTICS, compute_statistics
from ..config.schema import Fraction, Interval, Steps, validate
from ..datasets import Dataset
from ..distributions import Atoms
from ..errors import require
from ..hardware import find_device
from ..risk import CVaR, Mean, Risk
from ..seeds import derive_seed
from ..training.rng import RngState
from .coverage import measure_coverage, require_terminations
from .fitted import estimate_by_fitting
from .resampling import estimate_by_resampling, find_states
from .rows import PolicyRows

MIN_EPISODES = 10
DEFAULT_UPDATES = 3000


@dataclass(frozen=True)
class OffPolicyEstimate:
    returns: Atoms
    """The distribution of the discounted return, over the dataset's initial states."""
    replicates: list[Atoms] = field(repr=False)
    """The same estimate under bootstrap weights of the episodes."""
    coverage: float
    """The fraction of the policy that the dataset covers."""
    method: Literal["resampling", "fitted"]

    def get_interval(self, risk: Risk) -> tuple[float, float]:
        """The 95% confidence interval of a risk measure of `returns`.

        Args:
            risk: A risk measure, such as `Mean()` or `CVaR(0.1)`.
        """
        require(callable(risk), f"risk must be a risk measure, such as CVaR(0.1), not {risk!r}.")
        value, radius = (
            float(risk(self.returns)),
            self._compute_radius([*map(float, map(risk, self.replicates))]),
        )
        return value - float(radius), value + float(radius)

    def to_dict(self, level: float) -> dict[str, Any]:
        """The contents of `estimate.json`, with the VaR and the CVaR at `level`."""
        values = compute_statistics(self.returns, level).tolist()
        radii = self._compute_radius([compute_statistics(replicate, level) for replicate in self.replicates])
        statistics = {
            name: {"value": value, "low": value - radius, "high": value + radius}
            for name, value, radius in zip(STATISTICS, values, radii.tolist(), strict=True)
        }
        return {"method": self.method, "coverage": self.coverage, "level": level, "estimated": statistics}

    def __repr__(self) -> str:
        parts = [
            "{} {:.4g} [{:.4g}, {:.4g}]".format(name, float(risk(self.returns)), *self.get_interval(risk))
            for name, risk in (("mean", Mean()), ("CVaR(0.1)", CVaR(0.1)))
        ]
        return f"OffPolicyEstimate({', '.join(parts)}, coverage {self.coverage:.1%})"

    def _compute_radius(self, values: list[Any]) -> Any:
        from scipy.special import stdtrit

        return stdtrit(len(values) - 1, 0.975) * np.std(values, axis=0, ddof=1)


def evaluate_offline(
    dataset: Dataset,
    policy: Any,
    gamma: float = 1.0,
    seed: int = 0,
    *,
    updates: int | None = None,
    device: str = "auto",
) -> OffPolicyEstimate:
    """Estimate a policy's return distribution from logged episodes. Raises `CoverageError` if they cannot.

    Args:
        dataset: Episodes of any policy. For an agent that learned offline, use episodes that it has not seen.
        policy: An `Agent`, a function from an observation to an action or to probabilities, or a table of
            probabilities `[S, A]`.
        gamma: The discount. With 1, the policy's episodes must terminate.
        seed: Fixes the estimate.
        updates: The gradient updates of the networks, if the states are too many for a table.
        device: Where those networks train: `auto`, `cpu`, `cuda` or `cuda:N`.
    """
    require(
        isinstance(dataset, Dataset), f"dataset must be a Dataset, as from drl.load_dataset, not {dataset!r}."
    )
    require(
        dataset.episode_count >= MIN_EPISODES,
        f"The dataset has {dataset.episode_count} episode(s), and an interval needs at least {MIN_EPISODES}.",
    )
    require(policy is not None, "policy must be an Agent, a function or a table of probabilities, not None.")
    gamma, seed = validate(Fraction, gamma, "gamma"), validate(Steps, seed, "seed")
    updates = validate(Interval, DEFAULT_UPDATES if updates is None else updates, "updates")
    rng, torch_device = np.random.default_rng(derive_seed(seed, "estimate")), find_device(device)
    with RngState(seed, torch_device, None).activate(), torch.inference_mode(False), torch.no_grad():
        rows = PolicyRows(dataset, policy, gamma, rng)
        require_terminations(float(dataset.terminated.mean() < 0.5), rows)
        if (states := find_states(rows)) is not None:
            return OffPolicyEstimate(*estimate_by_resampling(rows, states, rng), "resampling")
        coverage = measure_coverage(rows, rng)
        return OffPolicyEstimate(*estimate_by_fitting(rows, updates, rng, torch_device), coverage, "fitted")
