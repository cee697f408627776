"""Rows of one step each, to episodes of `T` steps and `T + 1` observations."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import require
from .batches import list_arrays, map_arrays, select_rows


class Episodes(NamedTuple):
    observation_rows: np.ndarray
    """The row of each of the `T + 1` observations of each episode."""
    step_rows: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray


def split_episodes(is_last: np.ndarray, terminations: np.ndarray) -> Episodes:
    """A terminated episode repeats its last row. In any other, that row is only the final observation."""
    last_rows = np.flatnonzero(is_last)
    row_counts, terminated = np.diff(last_rows, prepend=-1), terminations[last_rows]
    lengths = row_counts - 1 + terminated
    is_kept = lengths > 0
    require(
        is_kept.any(),
        "The data has no transition: each episode is a single row that does not terminate, "
        "and so has no next observation.",
    )
    repeats = np.repeat(is_kept, row_counts).astype(np.int64) + terminations
    observation_rows = np.repeat(np.arange(len(is_last)), repeats)
    step_rows = np.flatnonzero(~is_last | terminations)
    return Episodes(observation_rows, step_rows, lengths[is_kept], terminated[is_kept])


def join_transitions(
    observations: Any, next_observations: Any, is_last: np.ndarray, terminations: np.ndarray
) -> tuple[Any, Episodes]:
    """Keep every row. An episode also ends where the next row does not start from its next observation."""
    is_last = is_last.copy()
    for current, following in zip(list_arrays(observations), list_arrays(next_observations), strict=True):
        is_last[:-1] |= (following[:-1] != current[1:]).any(axis=tuple(range(1, current.ndim)))
    rows, last_rows = np.arange(len(is_last)), np.flatnonzero(is_last)
    episodes = Episodes(
        np.repeat(rows, 1 + is_last), rows, np.diff(last_rows, prepend=-1), terminations[last_rows]
    )
    joined, final_indices = (
        select_rows(observations, episodes.observation_rows),
        np.cumsum(episodes.lengths + 1) - 1,
    )
    map_arrays(
        lambda array, final: array.__setitem__(final_indices, final[last_rows]), joined, next_observations
    )
    return joined, episodes


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `range(start, start + length)` for each pair."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
