"""The off-policy estimate of a run's policy, which stands for its evaluation if it has no environment."""

from typing import Any

from ..agent import Agent
from ..analysis.summary import get_reporting_level
from ..datasets import Dataset
from ..offline import evaluate_offline


def summarize_estimate(
    agent: Agent, dataset: Dataset, seed: int, level: float | None = None
) -> dict[str, Any]:
    """The contents of `estimate.json`."""
    config, settings = agent.config, agent.settings
    estimate = evaluate_offline(
        dataset,
        agent,
        settings.gamma,
        seed,
        updates=settings.offline.estimate_updates,
        device=str(agent.device),
    )
    return {
        "seed": seed,
        "steps": agent.steps,
        "risk": repr(config.risk),
        "episodes": dataset.episode_count,
        "fingerprint": dataset.fingerprint,
        "is_training_data": bool(config.dataset) and config.dataset.fingerprint == dataset.fingerprint,  # type: ignore[union-attr]
    } | estimate.to_dict(level or get_reporting_level(config.risk))
