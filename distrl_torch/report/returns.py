"""The distribution of the discounted return in the final evaluation, its risk measures and calibration."""

import functools
import math

import numpy as np
import torch

from ..config.components import serialize
from ..distributions import Atoms
from ..risk import CVaR, Mean, Risk
from .figures import Curve
from .names import format_component
from .records import RunRecord
from .section import Section, SectionRuns
from .statistics import MISSING, Estimate, bootstrap_curve, bootstrap_nested
from .tables import Table

MIN_TAIL_EPISODES = 10
"""A measure with a level `alpha` needs `MIN_TAIL_EPISODES / alpha` episodes in each run."""
PLOTTED_QUANTILES = (0.002, 0.998)
XLABEL = "discounted return"


def add_returns(section: Section, group: SectionRuns, level: float) -> None:
    if not any(run.evaluation for run in group.records):
        return
    if len({run.config["gamma"] for run in group.records}) > 1:
        section.notes.append("The agents differ in gamma, so their discounted returns are not comparable.")
    _add_risk_measures(section, group, CVaR(level))
    if not group.records[0].is_atari or any(run.objective != Mean() for run in group.records):
        _add_distributions(section, group)
    if panels := group.build_panels(_estimate_reliability, lambda run: "calibration" in run.evaluation):
        figure = group.plotter.plot_curves(panels, "predicted quantile level", "fraction of returns below")
        for axes in figure.axes:
            axes.plot([0, 1], [0, 1], color="gray", linestyle=":", linewidth=1)
        section.add_figure("calibration", figure, "A calibrated return distribution lies on the diagonal.")


def format_risk(risk: Risk) -> str:
    return "mean" if risk == Mean() else format_component(serialize(risk))


def has_enough_episodes(runs: list[RunRecord], risk: Risk) -> bool:
    return all(run.episode_count >= _count_required_episodes(risk) for run in runs)


def measure_risk(run: RunRecord, risk: Risk) -> float:
    return float(risk(Atoms.of(_get_returns(run))))


def _count_required_episodes(risk: Risk) -> int:
    return 1 if risk == Mean() else math.ceil(MIN_TAIL_EPISODES / getattr(risk, "alpha", 1) - 1e-9)


def _get_returns(run: RunRecord) -> np.ndarray:
    return np.array(run.evaluation["realised"], float)


def _estimate_risk(runs: list[RunRecord], risk: Risk) -> Estimate:
    def measure(values: np.ndarray, probs: np.ndarray) -> np.ndarray:
        return risk(Atoms(torch.from_numpy(values), torch.from_numpy(probs), ordered=True)).numpy()

    return (
        bootstrap_nested(measure, list(map(_get_returns, runs)))
        if has_enough_episodes(runs, risk)
        else MISSING
    )


def _add_risk_measures(section: Section, group: SectionRuns, cvar: CVaR) -> None:
    """Measure every agent by the mean, by `cvar`, and by every agent's objective."""
    objectives = sorted({run.objective for run in group.records if run.objective}, key=format_risk)
    risks = list(dict.fromkeys([Mean(), cvar, *objectives]))
    panels = group.build_panels(
        lambda runs: [_estimate_risk(runs, risk) for risk in risks], lambda run: run.evaluation
    )
    rows = [[task, agent, *row] for task, panel in panels.items() for agent, row in panel.items()]
    section.tables.append(Table("discounted returns", ["task", "agent", *map(format_risk, risks)], rows))
    evaluated = [run for run in group.records if run.evaluation]
    if omitted := [risk for risk in risks if not has_enough_episodes(evaluated, risk)]:
        count = max(map(_count_required_episodes, omitted))
        section.notes.append(
            f"Some runs have too few evaluation episodes for {', '.join(map(format_risk, omitted))}. "
            f"Run `distrl eval RUN --episodes {count}` for each, or train with eval.episodes={count}."
        )
    points = {
        task: {agent: (row[1], row[0]) for agent, row in panel.items() if row[1] is not MISSING}
        for task, panel in panels.items()
    }
    if points := {task: panel for task, panel in points.items() if panel}:
        figure = group.plotter.plot_frontier(points, f"{format_risk(cvar)} of the {XLABEL}", f"mean {XLABEL}")
        caption = (
            "Means over seeds, with 95% intervals from a bootstrap over seeds and their episodes. "
            "A gray line joins the agents that no other exceeds on both axes."
        )
        section.add_figure("mean against CVaR", figure, caption)


def _add_distributions(section: Section, group: SectionRuns) -> None:
    ranges = {}
    for task, panel in group.build_panels(_pool_returns, lambda run: run.evaluation).items():
        bounds = np.array([np.quantile(returns, PLOTTED_QUANTILES) for returns in panel.values()])
        margin = 0.02 * np.ptp(bounds) or 0.5
        ranges[task] = bounds.min() - margin, bounds.max() + margin

    def estimate_histogram(runs: list[RunRecord]) -> tuple[np.ndarray, np.ndarray]:
        edges = np.linspace(*ranges[runs[0].task], 41)
        return np.mean([np.diff(_compute_cdf(run, edges)) for run in runs], 0), edges

    def estimate_cdf(runs: list[RunRecord]) -> Curve:
        points = np.linspace(*ranges[runs[0].task], 400)
        return points, bootstrap_curve(np.array([_compute_cdf(run, points) for run in runs]))

    build_panels = functools.partial(group.build_panels, predicate=lambda run: run.evaluation)
    figure = group.plotter.plot_histograms(build_panels(estimate_histogram), XLABEL, "fraction of episodes")
    section.add_figure("return distributions", figure, "The final evaluation's episodes, over all seeds.")
    figure = group.plotter.plot_curves(build_panels(estimate_cdf), XLABEL, "cumulative probability")
    for axes in figure.axes:
        axes.set(yscale="log", ylim=(0.008, 1.1))
        axes.yaxis.set_major_formatter("{x:g}")
    caption = "The same distributions' CDFs, on a logarithmic axis. Bands are 95% intervals over seeds."
    section.add_figure("return tails", figure, caption)


def _pool_returns(runs: list[RunRecord]) -> np.ndarray:
    return np.concatenate([_get_returns(run) for run in runs])


def _compute_cdf(run: RunRecord, points: np.ndarray) -> np.ndarray:
    returns = np.sort(_get_returns(run))
    return returns.searchsorted(points, side="right") / len(returns)


def _estimate_reliability(runs: list[RunRecord]) -> Curve:
    curves = np.array([run.evaluation["calibration"]["reliability"] for run in runs])
    return np.linspace(0, 1, curves.shape[1]), bootstrap_curve(curves)
