"""The report's figures. Each agent has the same style throughout a section."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..analysis.plots import escape_label, figure
from .statistics import Estimate

COLORS = [matplotlib.color_sequences["petroff10"][index] for index in (0, 1, 2, 4, 9, 5, 6, 7, 3, 8)]
"""Distinguishable with color vision deficiency. The grays are last, since published curves are gray."""
MARKERS = "os^DvP<X>p"
DASHES = ("--", ":", "-.", (0, (8, 2)), (0, (4, 1.5, 1, 1.5, 1, 1.5)), (0, (1, 3)), "-")
Curve = tuple[np.ndarray, Estimate]
Style = dict[str, Any]
type Panels[T] = dict[str, dict[str, T]]
"""The data to plot, by panel title and then by agent."""


class Plotter:
    """Draws `agents`, and skips any others. Those in `baselines` are black and dashed."""

    def __init__(self, agents: list[str], baselines: set[str]) -> None:
        colors, dashes = iter(COLORS), itertools.cycle(DASHES)
        self.markers = dict(zip(agents, MARKERS, strict=False))
        self.styles: dict[str, Style] = {
            agent: {"color": "black", "linestyle": next(dashes)}
            if agent in baselines
            else {"color": next(colors)}
            for agent in agents
        }

    def plot_curves(
        self,
        panels: Panels[Curve],
        xlabel: str,
        ylabel: str,
        published: Panels[tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> Figure:
        published = published or {}
        names = dict.fromkeys(name for curves in published.values() for name in curves)
        gray: dict[str, Style] = {
            name: {"color": "0.35", "linewidth": 1, "linestyle": d}
            for name, d in zip(names, DASHES, strict=False)
        }
        fig = _create_panels(list(panels), xlabel, ylabel, self._get_styles(panels) | gray)
        for axes, agent, (points, estimate) in self._iterate_series(fig, panels):
            style = self.styles[agent]
            axes.plot(points, estimate.value, marker="o" if len(points) == 1 else "", zorder=3, **style)
            axes.fill_between(
                points, estimate.low, estimate.high, color=style["color"], alpha=0.15, linewidth=0
            )
        for axes, title in zip(fig.axes, panels, strict=True):
            for name, (points, values) in published.get(title, {}).items():
                axes.plot(points, values, marker="." if len(points) == 1 else "", **gray[name])
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_data_interval()[1] >= 2000:
                    axis.set_major_formatter(EngFormatter(sep=""))
        return fig

    def plot_histograms(
        self, panels: Panels[tuple[np.ndarray, np.ndarray]], xlabel: str, ylabel: str
    ) -> Figure:
        fig = _create_panels(list(panels), xlabel, ylabel, self._get_styles(panels))
        for axes, agent, (probs, edges) in self._iterate_series(fig, panels):
            axes.stairs(probs, edges, linewidth=1.4, zorder=3, **self.styles[agent])
        return fig

    def plot_frontier(self, panels: Panels[tuple[Estimate, Estimate]], xlabel: str, ylabel: str) -> Figure:
        """Points with their intervals, and a line through those that are Pareto-optimal."""
        styles = {
            agent: {"color": style["color"], "marker": self.markers[agent], "linestyle": ""}
            for agent, style in self._get_styles(panels).items()
        }
        fig = _create_panels(list(panels), xlabel, ylabel, styles)
        for axes, agent, (x, y) in self._iterate_series(fig, panels):
            axes.plot([x.low, x.high], [y.value] * 2, color=styles[agent]["color"], linewidth=1)
            axes.plot([x.value] * 2, [y.low, y.high], color=styles[agent]["color"], linewidth=1)
            axes.plot(x.value, y.value, zorder=3, **styles[agent])
        for axes, panel in zip(fig.axes, panels.values(), strict=True):
            points = np.array([(x.value, y.value) for agent, (x, y) in panel.items() if agent in styles])
            optimal = sorted(tuple(point) for point in points if not (points > point).all(1).any())
            axes.plot(*np.transpose(optimal), color="0.75", linewidth=1, zorder=1)
        return fig

    def plot_intervals(self, panels: Panels[Estimate], xlabel: str) -> Figure:
        agents = list(self._get_styles(panels))
        fig, grid = figure(len(panels), width=2.9 if len(panels) > 1 else 5.5, height=1 + 0.3 * len(agents))
        for axes, agent, estimate in self._iterate_series(fig, panels):
            row, color = agents.index(agent), self.styles[agent]["color"]
            axes.plot([estimate.low, estimate.high], [row] * 2, color=color, linewidth=2)
            axes.plot(estimate.value, row, color=color, marker=self.markers[agent])
        for axes, title in zip(grid, panels, strict=True):
            axes.set_yticks(range(len(agents)), [escape_label(agent) * (axes is grid[0]) for agent in agents])
            axes.set_title(escape_label(title), fontsize="medium")
            axes.set(xlabel=xlabel, ylim=(len(agents) - 0.4, -0.6))
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        return fig

    def _get_styles(self, panels: Panels[Any]) -> dict[str, Style]:
        """The styles of the agents that occur in `panels`."""
        agents = {agent for panel in panels.values() for agent in panel}
        return {agent: style for agent, style in self.styles.items() if agent in agents}

    def _iterate_series[T](self, fig: Figure, panels: Panels[T]) -> Iterator[tuple[Axes, str, T]]:
        for axes, panel in zip(fig.axes, panels.values(), strict=True):
            yield from ((axes, agent, data) for agent, data in panel.items() if agent in self.styles)


def _create_panels(titles: list[str], xlabel: str, ylabel: str, legend: dict[str, Style]) -> Figure:
    columns = min(len(titles), 3 if len(titles) in (5, 6, 9) else 4 if len(titles) <= 20 else 6)
    rows = math.ceil(len(titles) / columns)
    fig, grid = figure(columns, rows, *((5.5, 3.9) if len(titles) == 1 else (2.9, 2.1 + 0.8 / rows)))
    while len(grid) > len(titles):
        grid.pop().remove()
    for index, (axes, title) in enumerate(zip(grid, titles, strict=True)):
        axes.set_title(escape_label(title), fontsize="medium")
        axes.set_xlabel(xlabel if index + columns >= len(titles) else "")
        axes.set_ylabel("" if index % columns else ylabel)
        axes.locator_params(nbins=5 if len(titles) > 1 else 7, steps=[1, 2, 5, 10])
    handles, labels = [Line2D([], [], **style) for style in legend.values()], list(map(escape_label, legend))
    max_columns = max(int(fig.get_figwidth() * 14) // (max(map(len, legend), default=0) + 9), 1)
    ncols = math.ceil(len(legend) / math.ceil(len(legend) / max_columns)) if legend else 1
    fig.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=ncols,
        frameon=False,
        fontsize="small",
        handlelength=2.5,
    )
    return fig
