"""Training and evaluation curves, with given policies and published curves as baselines."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter

from .figures import Curve, Panels
from .published import find_published_curves
from .records import RunRecord
from .section import Section, SectionRuns
from .statistics import bootstrap_curve

MAX_POINTS = 100
MAX_LINEAR_RATIO = 20
WINDOW_FRACTION = 0.1
"""The width of the smoothing window, relative to the length of the run."""
FIGURES = {
    "train_return": (
        "learning curves",
        "training return",
        f"Mean return of the training episodes in a centered window of {WINDOW_FRACTION:.0%} of the run.",
    ),
    "eval_return_mean": ("evaluation curves", "evaluation return", "Mean return of each evaluation."),
}


def add_curves(section: Section, group: SectionRuns) -> None:
    for metric in FIGURES:
        _add_figure(section, group, metric)


def smooth_returns(rows: list[dict[str, Any]], x_key: str, points: np.ndarray, window: float) -> np.ndarray:
    """The mean return of the training episodes that ended within `window / 2` of each of `points`."""
    rows = [row for row in rows if "train_return" in row]
    x, counts = [0, *(row[x_key] for row in rows)], np.diff([0, *(row["episodes"] for row in rows)]).clip(1)
    centers = points.clip(max=x[-1])

    def sum_windows(terms: np.ndarray) -> np.ndarray:
        low, high = np.interp([centers - window / 2, centers + window / 2], x, np.cumsum([0, *terms]))
        return high - low

    return sum_windows(counts * [row["train_return"] for row in rows]) / sum_windows(counts)


def _add_figure(section: Section, group: SectionRuns, metric: str) -> None:
    (title, ylabel, caption), first = FIGURES[metric], group.records[0]
    x_key, min_rows = "frames" if first.is_atari else "step", 1 if metric == "train_return" else 2

    def has_curve(run: RunRecord) -> bool:
        is_learner = not run.is_baseline or len(group.baselines) == len(group.agents)
        return is_learner and sum(metric in row for row in run.rows) >= min_rows

    if not (panels := group.build_panels(lambda runs: _estimate_curve(runs, metric, x_key), has_curve)):
        return
    ends = {task: max(points[-1] for points, _ in curves.values()) for task, curves in panels.items()}
    if metric == "eval_return_mean" or not any(
        sum("eval_return_mean" in row for row in run.rows) > 1 for run in group.records if not run.is_baseline
    ):  # scores belong with the evaluation curves, if there are any
        for task, curves in panels.items():
            for agent in group.baselines & group.runs[task].keys() - curves.keys():
                scores = np.array([[run.score] * 2 for run in group.runs[task][agent]])
                curves[agent] = np.array([0, ends[task]]), bootstrap_curve(scores)
    caption += " Bands are 95% intervals over seeds."
    caption += " A dashed horizontal line is the score of a given policy." * any(
        group.baselines & curves.keys() for curves in panels.values()
    )
    published, credits = _select_published(group, metric, ends)
    if credits:
        caption += f" Gray curves are published means under the same protocol: {'; '.join(credits)}."
    xlabel = "frames" if first.is_atari else "environment steps"
    figure = group.plotter.plot_curves(panels, xlabel, ylabel, published)
    if not first.is_atari and any([*map(_compress_early_losses, figure.axes, panels.values())]):
        caption += " The vertical axis is linear near 0 and logarithmic beyond the final returns."
    section.add_figure(title, figure, caption)


def _compress_early_losses(axes: Axes, curves: dict[str, Curve]) -> bool:
    """Use a symmetric log scale if large negative returns would hide the final ones. Return whether so."""
    final = max(abs(estimate.value[-1]) for _, estimate in curves.values())
    if (
        is_compressed := 0
        < MAX_LINEAR_RATIO * final
        < -min(estimate.low.min() for _, estimate in curves.values())
    ):
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(final)))
        axes.yaxis.set_major_formatter(lambda value, _: Formatter.fix_minus(f"{value:g}"))
        axes.autoscale(axis="y")
    return bool(is_compressed)


def _estimate_curve(runs: list[RunRecord], metric: str, x_key: str) -> Curve:
    logs = [np.array([(row[x_key], row[metric]) for row in run.rows if metric in row]).T for run in runs]
    points = np.unique(np.concatenate([x for x, _ in logs]))
    if len(points) > MAX_POINTS:
        points = np.linspace(points[0], points[-1], MAX_POINTS)
    if metric == "train_return":
        values = [smooth_returns(run.rows, x_key, points, WINDOW_FRACTION * points[-1]) for run in runs]
    else:
        values = [np.interp(points, *log) for log in logs]
    return points, bootstrap_curve(np.array(values))


def _select_published(
    group: SectionRuns, metric: str, ends: dict[str, float]
) -> tuple[Panels[tuple[np.ndarray, np.ndarray]], list[str]]:
    """Each game's published curves, up to where its runs end, and their credits."""
    panels: Panels[tuple[np.ndarray, np.ndarray]] = {}
    credits: dict[str, None] = {}
    first = group.records[0]
    if first.is_atari and not first.env_options:
        presets = {record.config["preset"] for record in group.records}
        for curves in find_published_curves(first.protocol, metric, presets):
            for game, end in ends.items():
                if game in curves.returns and curves.frames[0] <= end:
                    frames = np.unique(curves.frames.clip(max=end))
                    returns = np.interp(frames, curves.frames, curves.returns[game])
                    panels.setdefault(game, {})[curves.name] = frames, returns
                    credits[curves.credit] = None
    return panels, list(credits)
