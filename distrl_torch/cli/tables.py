"""Evaluation results as console tables."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from ..analysis.summary import STATISTICS, bootstrap_statistics

ESTIMATE = "{value:.4g} [{low:.4g}, {high:.4g}]"


def print_tables(*tables: Table) -> None:
    Console(markup=False, highlight=False).print(*tables)


def build_level_table(results: list[dict[str, Any]], levels: list[float]) -> Table:
    """Each risk measure's achieved CVaR at every level."""
    table = Table(
        "acting by", *(f"CVaR({level})" for level in levels), title="Discounted return by risk level"
    )
    for result in results:
        estimates = (bootstrap_statistics(np.array(result["realised"]), level)["cvar"] for level in levels)
        table.add_row(result["risk"], *map(ESTIMATE.format_map, estimates))
    return table


def build_estimate_table(result: dict[str, Any]) -> Table:
    title = f"{result['risk']}, from {result['episodes']} logged episodes"
    table = Table("", "estimated discounted return", title=title)
    for name, label in zip(STATISTICS, _list_labels(result["level"]), strict=True):
        table.add_row(label, ESTIMATE.format_map(result["estimated"][name]))
    table.caption = f"95% intervals. Coverage {result['coverage']:.1%}."
    if result["is_training_data"]:
        table.caption += " The agent learned from these episodes, so the estimate is optimistic."
    return table


def _list_labels(level: float) -> tuple[str, ...]:
    return "mean", "s.d.", f"VaR({level})", f"CVaR({level})"


def build_evaluation_table(result: dict[str, Any]) -> Table:
    level, title = result["level"], f"{result.get('risk', 'Evaluation')}, {result['episodes']} episodes"
    table = Table("", "score", "discounted", "predicted", title=title)
    for name, label in zip(STATISTICS, _list_labels(level), strict=True):
        measured = (ESTIMATE.format_map(result[key][name]) for key in ("score", "achieved"))
        table.add_row(label, *measured, f"{result['predicted'][name]:.4g}" if "predicted" in result else "-")
    table.caption = f"95% intervals. {result['truncated']} episodes were truncated."
    if cut := result.get("cut"):
        table.caption += f" {cut} of them were cut at eval.max_steps."
    if calibration := result.get("calibration"):
        coverage, crps = calibration["coverage"]["0.9"], calibration["crps"]
        table.caption += f" The predicted 90% interval covered {coverage:.0%} of returns; CRPS {crps:.3g}."
    return table
