"""The finite numbers in a step's `info`, under their names in the log. Nested keys are joined by `/`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

LIFE_LOST = "distrl_life_lost"
"""A key of `info` that terminates the return, while the episode continues."""
NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)

InfoValue = tuple[str, float]


def read_info_values(info: dict[Any, Any], prefix: str = "info") -> Iterator[InfoValue]:
    for key, value in info.items():
        if isinstance(value, dict):
            yield from read_info_values(value, f"{prefix}/{key}")
        elif isinstance(value, NUMBER_TYPES) and math.isfinite(value) and key != LIFE_LOST:
            yield f"{prefix}/{key}", float(value)


def read_vector_info_values(
    info: dict[Any, Any], mask: np.ndarray, prefix: str = "info"
) -> Iterator[InfoValue]:
    """Of the environments in `mask`. In a vector environment's `info`, `_KEY` marks those that gave `KEY`."""
    for key, value in info.items():
        if str(key).startswith("_") or key in ("final_obs", "final_info"):
            continue
        has_key = mask & info.get(f"_{key}", True)
        if isinstance(value, dict):
            yield from read_vector_info_values(value, has_key, f"{prefix}/{key}")
        elif isinstance(value, np.ndarray) and value.shape == mask.shape:
            for entry in value[has_key]:
                yield from read_info_values({key: entry}, prefix)
