"""`distrl eval RUN`."""

import dataclasses
from pathlib import Path
from typing import Any

from ..agent import Agent, load, load_dataset
from ..analysis.plots import plot_evaluation
from ..analysis.summary import get_reporting_level, pool_predictions, summarize_evaluation
from ..envs import Atari
from ..errors import require_level
from ..risk import CVaR, Risk
from ..runs.estimates import summarize_estimate
from ..runs.evaluations import EvaluationStore, write_json
from .common import get_output_path
from .tables import build_estimate_table, build_evaluation_table, build_level_table, print_tables


def main(
    run: Path,
    trust: bool,
    episodes: int | None,
    alpha: list[float],
    level: float | None,
    seed: int,
    device: str,
    dataset: str | None = None,
) -> None:
    agent = load(run, device=device, trust=trust)
    risk, predicts = agent.config.risk, agent.config.predicts_returns
    episodes = (30 if isinstance(agent.config.env, Atari) else 1000) if episodes is None else episodes
    if level is not None:
        require_level("--level", level)
    agents = [agent, *(agent.with_risk(_replace_level(risk, other_alpha)) for other_alpha in alpha)]
    if dataset:
        return _estimate_offline(run, agents, dataset, seed, level)
    evaluations = [each.evaluate(episodes, seed) for each in agents]
    levels = [get_reporting_level(each.config.risk) for each in agents]
    summaries = [
        {"risk": repr(each.config.risk)}
        | summarize_evaluation(evaluation, level or own_level, predicts_returns=predicts)
        for each, evaluation, own_level in zip(agents, evaluations, levels, strict=True)
    ]
    result = {"seed": seed, "steps": agent.steps, **summaries[0], "other_risks": summaries[1:]}
    store = EvaluationStore(get_output_path(run, "eval.json"))
    path = store.add(result)
    figure = plot_evaluation(result, pool_predictions(evaluations[0]) if predicts else None)
    figure.savefig(path.with_suffix(".png"))
    level_tables = [build_level_table(summaries, sorted(set(levels)))] if alpha else []
    print_tables(*map(build_evaluation_table, summaries), *level_tables)
    print(f"Wrote {path} and {path.with_suffix('.png').name}")
    if path != store.path:
        print(f"{store.path} keeps an evaluation with more episodes.")


def _estimate_offline(run: Path, agents: list[Agent], path: str, seed: int, level: float | None) -> None:
    """A table is read with the `columns` of the one that the agent learned from."""
    learned = agents[0].config.dataset
    dataset = load_dataset(path, learned.columns if learned and Path(path).expanduser().is_file() else None)
    first, *others = summaries = [summarize_estimate(agent, dataset, seed, level) for agent in agents]
    output_path = get_output_path(run, "estimates") / f"step-{agents[0].steps}-{dataset.fingerprint}.json"
    write_json(output_path, first | {"other_risks": others})
    print_tables(*map(build_estimate_table, summaries))
    print(f"Wrote {output_path}")


def _replace_level(risk: Any, alpha: float) -> Risk:
    return dataclasses.replace(risk, alpha=alpha) if hasattr(risk, "alpha") else CVaR(alpha)
