"""A table with one row for each step, to a dataset."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from gymnasium import Space, spaces

from ..errors import format_suggestion, require
from .batches import infer_action_space
from .cells import Values, expand_lists, parse_flags, parse_numbers, parse_values, rank_episodes
from .dataset import Columns, Dataset
from .episodes import Episodes, split_episodes
from .table_files import Table, read_table

VECTOR_ROLES = ("observation", "action", "continuous_action")
ROLES = ("episode", "reward", "terminated", "truncated", *VECTOR_ROLES)
MAX_FLOAT32_MAGNITUDE = 2**16
"""As in `specs`: beyond it, float32's spacing is about 0.01 or more."""


def load_table(path: Path, columns: Columns | None) -> Dataset:
    table = read_table(path)
    roles = _assign_roles(table, {} if columns is None else columns)
    require(len(table.frame), f"{path} has a header and no rows.")
    episodes = _find_episodes(table, roles)
    is_step = np.zeros(len(table.frame), bool)
    is_step[episodes.step_rows] = True

    def read_columns(role: str) -> list[pl.Series]:
        selected = [table.frame.get_column(name) for name in roles[role]]
        if role != "observation":
            selected = [_fill_unused_cells(column, is_step) for column in selected]
        return (
            selected if role == "reward" else [c for column in selected for c in expand_lists(table, column)]
        )

    if "continuous_action" in roles:
        numbers = [parse_numbers(table, column) for column in read_columns("continuous_action")]
        actions, action_names = _stack_floats(numbers, slice(None)), None
    else:
        actions, action_names = _parse_actions(table, read_columns("action"))
    features = {column.name: parse_values(table, column) for column in read_columns("observation")}
    observation_space, observations = _build_observations(list(features.values()), episodes.observation_rows)
    categories = {name: values.categories for name, values in features.items() if values.categories}
    return Dataset(
        observation_space,
        infer_action_space(actions),
        observations,
        actions[episodes.step_rows],
        parse_numbers(table, read_columns("reward")[0])[episodes.step_rows],
        episodes.lengths,
        episodes.terminated,
        action_names=action_names,
        observation_names=tuple(features),
        source=str(path),
        columns={k: v if isinstance(v, str) else list(v) for k, v in columns.items()} if columns else None,
        observation_categories=categories or None,
    )


def _assign_roles(table: Table, columns: Columns) -> dict[str, list[str]]:
    """The table's column names for each role that it has."""
    require(isinstance(columns, Mapping), f"columns must map roles to column names, not {columns!r}.")
    requested: dict[str, Sequence[str]] = {
        role: [role] for role in ("episode", "action", "reward", "terminated")
    }
    for role, value in columns.items():
        require(
            role in ROLES, f"columns has the unknown role {role!r}. {format_suggestion(str(role), ROLES)}"
        )
        names = [value] if isinstance(value, str) or not isinstance(value, Sequence) else list(value)
        require(
            all(isinstance(name, str) for name in names)
            and (len(names) == 1 or (names and role in VECTOR_ROLES)),
            f"columns[{role!r}] must be a column name, or for {VECTOR_ROLES} a list of them, not {value!r}.",
        )
        requested[role] = names
    if "continuous_action" in columns:
        require(
            "action" not in columns, "columns must have either 'action' or 'continuous_action', not both."
        )
        del requested["action"]
    roles = {role: [_find_column(table, role, name) for name in names] for role, names in requested.items()}
    used = [name for names in roles.values() for name in names]
    for name in used:
        require(used.count(name) == 1, f"columns uses {name!r} more than once; each column has one role.")
    unused = [name for name in table.frame.columns if name not in used]
    if "truncated" not in roles and "truncated" in map(_normalize_name, unused):
        roles["truncated"] = [_find_column(table, "truncated", "truncated")]
    roles.setdefault("observation", [name for name in unused if name not in roles.get("truncated", ())])
    require(roles["observation"], f"{table.path} has no column left for the observation.")
    return roles


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _find_column(table: Table, role: str, name: str) -> str:
    names = table.frame.columns
    matches = [name] if name in names else [n for n in names if _normalize_name(n) == _normalize_name(name)]
    require(
        matches,
        f"{table.path} has no column {name!r}. Its columns are {names}. "
        f"Select one with columns={{{role!r}: NAME}}.",
    )
    require(len(matches) == 1, f"{table.path} has several columns that match {name!r}: {matches}.")
    return matches[0]


def _find_episodes(table: Table, roles: dict[str, list[str]]) -> Episodes:
    """Group the rows by episode id, and keep their order within each episode."""
    ids = table.frame.get_column(roles["episode"][0])
    ranks = rank_episodes(table, ids)
    order = np.argsort(ranks, kind="stable")
    is_last = np.diff(ranks[order], append=0) != 0  # Ranks start at 1.
    flags = {}
    for role in filter(roles.__contains__, ("terminated", "truncated")):
        column = table.frame.get_column(roles[role][0])
        flags[role] = parse_flags(table, column)[order]
        for index in np.flatnonzero(flags[role] & ~is_last)[:1]:
            table.require_cells(
                column,
                np.arange(len(order)) != order[index],
                f"episode {ids[int(order[index])]!r} is {role} here, but continues in row "
                f"{table.row_numbers[order[index + 1]]}. Use unique ids, and rows in time order.",
            )
    episodes = split_episodes(is_last, flags["terminated"])
    return episodes._replace(
        observation_rows=order[episodes.observation_rows], step_rows=order[episodes.step_rows]
    )


def _fill_unused_cells(column: pl.Series, is_step: np.ndarray) -> pl.Series:
    """A row that is only a final observation needs no action or reward. Its placeholders are discarded."""
    if column.null_count() in (0, len(column)):
        return column
    is_kept = is_step | column.is_not_null().to_numpy()
    return column.gather(np.where(is_kept, np.arange(len(column)), column.is_not_null().arg_true()[0]))


def _parse_actions(table: Table, columns: list[pl.Series]) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Whole numbers are integers however they are stored, since a spreadsheet may save 1 as 1.0."""
    if len(columns) == 1:
        values = parse_values(table, columns[0])
        if values.categories:
            return values
        numbers = [values.array]
    else:
        numbers = [parse_numbers(table, column) for column in columns]
    if all(((array == np.rint(array)) & (np.abs(array) <= 2**53)).all() for array in numbers):
        return np.stack(numbers, axis=1).astype(np.int64), None
    return _stack_floats(numbers, slice(None)), None


def _stack_floats(arrays: list[np.ndarray], rows: np.ndarray | slice) -> np.ndarray:
    is_wide = any(max(-array.min(), array.max()) > MAX_FLOAT32_MAGNITUDE for array in arrays)
    return np.stack([array.astype(np.float64 if is_wide else np.float32)[rows] for array in arrays], axis=1)


def _build_observations(features: list[Values], rows: np.ndarray) -> tuple[Space[Any], Any]:
    """A vector if every column is numeric; otherwise a tuple with one scalar for each column."""
    if not any(values.categories for values in features):
        vectors = _stack_floats([values.array for values in features], rows)
        return spaces.Box(-np.inf, np.inf, vectors.shape[1:], vectors.dtype.type), vectors
    arrays = tuple(array[rows] if names else _stack_floats([array], rows)[:, 0] for array, names in features)
    subspaces = [
        spaces.Discrete(len(names)) if names else spaces.Box(-np.inf, np.inf, (), array.dtype.type)
        for array, (_, names) in zip(arrays, features, strict=True)
    ]
    return spaces.Tuple(subspaces), arrays
