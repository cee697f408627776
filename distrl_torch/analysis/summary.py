"""Evaluation summaries: empirical and predicted risk statistics."""

from typing import Any

import numpy as np
import torch

from ..distributions import Atoms, Distribution
from ..risk import CVaR, Risk
from ..training.evaluation import Evaluation
from .calibration import compute_calibration

RESAMPLE_COUNT = 1000
STATISTICS = ("mean", "std", "value_at_risk", "cvar")


def get_reporting_level(risk: Risk) -> float:
    return getattr(risk, "alpha", 0.1)


def compute_statistics(returns: Distribution, level: float) -> np.ndarray:
    """`[4, ...]`, in the order of `STATISTICS`."""
    values = returns.mean(), returns.std(), returns.quantile(level), CVaR(level)(returns)
    return torch.stack(values).cpu().numpy()


def bootstrap_statistics(returns: np.ndarray, level: float) -> dict[str, dict[str, float]]:
    """Each statistic with its 95% percentile-bootstrap interval."""
    values, counts = np.unique(returns, return_counts=True)
    rng, total = np.random.default_rng(0), len(returns)

    def compute_weighted(weights: np.ndarray) -> np.ndarray:
        atoms = Atoms(torch.from_numpy(values), torch.from_numpy(weights / total), ordered=True)
        return compute_statistics(atoms, level)

    batches = (rng.multinomial(total, counts / total, 50) for _ in range(RESAMPLE_COUNT // 50))
    resampled = np.hstack([compute_weighted(batch) for batch in batches])
    rows = np.column_stack([compute_weighted(counts), *np.quantile(resampled, [0.025, 0.975], axis=1)])
    estimates = [{"value": value, "low": low, "high": high} for value, low, high in rows.tolist()]
    return dict(zip(STATISTICS, estimates, strict=True))


def pool_predictions(evaluation: Evaluation) -> Distribution:
    """The mixture of the predicted return distributions over the evaluation's initial states."""
    atoms = evaluation.predicted.atoms()
    weights = torch.full((len(evaluation.returns),), 1 / len(evaluation.returns), dtype=torch.float64)
    return Atoms(atoms.values.cpu().double(), atoms.probs.cpu().double()).mix(weights)


def summarize_evaluation(evaluation: Evaluation, level: float, *, predicts_returns: bool) -> dict[str, Any]:
    """The contents of `eval.json`."""
    summary: dict[str, Any] = {
        "episodes": len(evaluation.returns),
        "truncated": int(evaluation.truncated.sum()),
        "cut": evaluation.cut_count,
        "protocol": evaluation.protocol,
        "level": level,
        "score": bootstrap_statistics(evaluation.returns, level),
        "achieved": bootstrap_statistics(evaluation.realized, level),
    }
    if predicts_returns:
        predicted = compute_statistics(pool_predictions(evaluation), level)
        summary["predicted"] = dict(zip(STATISTICS, predicted.tolist(), strict=True))
        summary["calibration"] = compute_calibration(evaluation).to_dict()
    return summary | {"scores": evaluation.returns.tolist(), "realised": evaluation.realized.tolist()}
