"""A table's columns to numbers, flags, categories and episode indices. No missing value is imputed."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ..errors import require
from .table_files import Table

MAX_CATEGORIES = 1_000
MISSING_TEXT = r"(?i)^(na|n/a|#n/a|<na>|nan|null)$"
BOOLEANS = {"true": "1", "false": "0"}
FLAGS = {"yes": "1", "no": "0", "t": "1", "f": "0"}
GROUPED_NUMBER = r"^[+-]?[1-9]\d{0,2}%s\d{3}$"
"""With a comma or a point inserted: a number whose mark may be a thousands separator."""
FORMATTED_NUMBER = r"^[+\-\p{Sc}]*\d[\d.,'\s]*[%\p{Sc}]?$"


class Values(NamedTuple):
    array: np.ndarray
    """Float64 numbers, or indices into `categories`."""
    categories: tuple[str, ...] | None = None


def parse_values(table: Table, column: pl.Series) -> Values:
    """A column is either all numbers and booleans, or all text."""
    numbers = _cast_numbers(table, column)
    if 2 * numbers.null_count() <= len(column):
        return Values(_require_finite(table, column, numbers))
    table.require_cells(column, numbers.is_null(), "{value} is a number, and most of the column is text.")
    is_formatted = column.str.contains(FORMATTED_NUMBER)
    table.require_cells(column, ~is_formatted, "{value} is not a plain number. Save it without formatting.")
    categories = column.unique(maintain_order=True)
    problem = f"{{value}} exceeds the limit of {MAX_CATEGORIES:,} categories. "
    table.require_cells(
        column,
        column.is_in(categories.head(MAX_CATEGORIES).to_list()),
        problem + "To omit a column, list the others in columns={'observation': [...]}.",
    )
    variants = categories.filter(~categories.str.to_lowercase().is_first_distinct()).to_list()
    problem = "{value} differs from an earlier value only in letter case. Use one spelling."
    table.require_cells(column, ~column.is_in(variants), problem)
    names = tuple(sorted(categories, key=str.lower))
    return Values(column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64), names)


def parse_numbers(table: Table, column: pl.Series) -> np.ndarray:
    return _require_finite(table, column, _cast_numbers(table, column))


def parse_flags(table: Table, column: pl.Series) -> np.ndarray:
    text = column.str.to_lowercase().replace(FLAGS) if column.dtype == pl.String else column
    numbers = _cast_numbers(table, text).to_numpy()
    table.require_cells(column, (numbers == 0) | (numbers == 1), "{value} is not true, false, 1 or 0.")
    return numbers == 1


def rank_episodes(table: Table, column: pl.Series) -> np.ndarray:
    """Order ids by length and then as text, so that `9` precedes `10` and `run9` precedes `run10`."""
    require(not column.dtype.is_nested(), f"{table.path}, column {column.name!r}: an id cannot be a list.")
    _require_present(table, column)
    ids = column.cast(pl.String).rle().struct.unnest()
    text = ids["value"].str.replace(r"^(-?\d+)[.,]0+$", "$1")
    ranks = pl.select(pl.struct(size=text.str.len_bytes(), text=text).rank("dense")).to_series()
    return np.repeat(ranks.to_numpy(), ids["len"].to_numpy())


def expand_lists(table: Table, column: pl.Series) -> list[pl.Series]:
    """A Parquet column of equally long lists becomes the columns `name[0]`, `name[1]` and so on."""
    if column.dtype not in (pl.List, pl.Array):
        return [column]
    _require_present(table, column)
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    size = len(lists[0])
    table.require_cells(column, lists.list.len() == size, f"expected {size} entries, as in the first row.")
    return [lists.list.get(index).alias(f"{column.name}[{index}]") for index in range(size)]


def _require_present(table: Table, column: pl.Series) -> None:
    is_missing = column.is_null()
    if column.dtype == pl.String:
        is_missing |= column.str.contains(MISSING_TEXT)
    elif column.dtype.is_float():
        is_missing |= column.is_nan()
    table.require_cells(column, ~is_missing, "the value is missing. Fill it in, or remove the episode.")


def _require_finite(table: Table, column: pl.Series, numbers: pl.Series) -> np.ndarray:
    array = numbers.to_numpy()
    table.require_cells(column, np.isfinite(array), "{value} is not a finite number.")
    return array


def _cast_numbers(table: Table, column: pl.Series) -> pl.Series:
    """Float64, with null where a cell is other text."""
    _require_present(table, column)
    if column.dtype != pl.String:
        require(
            column.dtype.is_numeric() or column.dtype == pl.Boolean,
            f"{table.path}, column {column.name!r}: its type {column.dtype} is not a number, a boolean or "
            "text. To omit a column, list the others in columns={'observation': [...]}.",
        )
        return column.cast(pl.Float64)
    problem = "{value} is ambiguous: its mark may be a thousands separator or a decimal separator."
    numbers = column.cast(pl.Float64, strict=False)
    if table.has_decimal_comma:
        table.require_cells(column, ~column.str.contains(GROUPED_NUMBER % r"\."), problem)
    if not numbers.null_count():
        return numbers
    with_commas = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    has_comma = numbers.is_null() & with_commas.is_not_null()
    if has_comma.any():
        if column.str.contains(".", literal=True).any():
            has_point = column.str.contains(".", literal=True)
            is_rarer = min(has_comma, has_point, key=lambda flags: flags.sum())
            table.require_cells(column, ~is_rarer, "{value} is in a column that mixes commas and points.")
        if not table.has_decimal_comma and column.filter(has_comma).str.contains(GROUPED_NUMBER % ",").all():
            table.require_cells(column, ~has_comma, problem)
    if not with_commas.null_count():
        return with_commas
    return with_commas.fill_null(column.str.to_lowercase().replace(BOOLEANS).cast(pl.Float64, strict=False))
