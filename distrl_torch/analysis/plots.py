"""Figures of one agent or run."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..distributions import Atoms, Distribution


def figure(
    columns: int = 1, rows: int = 1, width: float = 4.2, height: float = 3.1
) -> tuple[Figure, list[Axes]]:
    """Create a figure and a flat list of its axes, without pyplot's global state."""
    fig = Figure(figsize=(width * columns, height * rows), dpi=130, layout="constrained")
    grid = list(fig.subplots(rows, columns, squeeze=False).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    return fig, grid


def escape_label(text: str) -> str:
    """Escape `text`, so that matplotlib neither parses it as mathtext nor omits it from a legend."""
    return text.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def plot_reliability(fractions: np.ndarray, axes: Axes | None = None) -> Axes:
    if axes is None:
        import matplotlib.pyplot as plt

        axes = plt.subplots(layout="constrained")[1]
    axes.plot([0, 1], [0, 1], color="gray", linestyle=":")
    axes.plot(np.linspace(0, 1, len(fractions)), fractions)
    axes.set(xlabel="predicted quantile level", ylabel="fraction of returns below it")
    return axes


def plot_run(rows: list[dict[str, Any]]) -> Figure:
    fig, (return_axes, loss_axes) = figure(2)
    for axes, key, label in (
        (return_axes, "train_return", "training"),
        (return_axes, "eval_return_mean", "evaluation"),
        (loss_axes, "loss", "loss"),
    ):
        points = np.array([(row["step"], row[key]) for row in rows if key in row]).reshape(-1, 2)
        axes.plot(*points.T, marker="o" if label == "evaluation" else "", label=label)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return_axes.set(xlabel="steps", ylabel="return")
    return_axes.legend(frameon=False)
    loss_axes.set(xlabel="steps", ylabel="loss")
    return fig


def plot_evaluation(summary: dict[str, Any], predicted: Distribution | None) -> Figure:
    fig, (histogram_axes, *calibration_axes) = figure(1 if predicted is None else 2)
    distributions = {"achieved": Atoms.of(np.array(summary["realised"]))}
    if predicted:
        distributions["predicted"] = predicted.atoms()
    values = torch.cat([atoms.values for atoms in distributions.values()])
    probs = torch.block_diag(*(atoms.probs for atoms in distributions.values()))
    Atoms(values, probs).plot(histogram_axes, list(distributions))
    cvar, label = summary["achieved"]["cvar"]["value"], f"achieved CVaR({summary['level']})"
    histogram_axes.axvline(cvar, color="black", linestyle="--", label=label)
    histogram_axes.set(xlabel="discounted return")
    histogram_axes.legend(frameon=False, fontsize="small")
    for axes in calibration_axes:
        plot_reliability(np.array(summary["calibration"]["reliability"]), axes)
    return fig
