"""CSV and Parquet files to named columns, with the row numbers that error messages cite."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import UsageError, require

SEPARATORS = ",;\t|"
INDEX_COLUMN = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
"""The names under which pandas writes or reads back an unnamed index."""
QUOTED_TEXT = r'"[^"]*"'
UNAMBIGUOUS_DECIMAL_COMMA = r"\b0,\d|\d,(\d{1,2}|\d{4,})\b"
SAMPLE_LINE_COUNT = 1_000


@dataclass(frozen=True)
class Table:
    """The non-blank rows of a file. Text is stripped, and an empty cell is null."""

    path: Path
    frame: pl.DataFrame
    row_numbers: np.ndarray
    """As a spreadsheet numbers a CSV file's rows, header included. Parquet rows count from 1."""
    has_decimal_comma: bool = False
    """Whether the file's first lines show that its decimal separator is a comma."""

    def require_cells(self, column: pl.Series, is_valid: pl.Series | np.ndarray, problem: str) -> None:
        """Raise an error for the first invalid cell. `{value}` in `problem` is replaced with its value."""
        if not is_valid.all():
            index = int(np.argmin(np.asarray(is_valid)))
            location = f"{self.path}, row {self.row_numbers[index]}, column {column.name!r}"
            raise UsageError(f"{location}: {problem.replace('{value}', repr(column[index]))}")


def read_table(path: Path) -> Table:
    try:
        if path.suffix.lower() == ".parquet":
            scan = pl.scan_parquet(path, glob=False)
            return _collect_table(path, scan, scan.collect_schema().names(), first_row=1)
        return _read_csv(path)
    except (pl.exceptions.PolarsError, OSError) as error:
        hint = " Save it as CSV in UTF-8." if "utf" in str(error).lower() else ""
        raise UsageError(f"Cannot read {path}: {str(error).splitlines()[0]}.{hint}") from None


def _read_csv(path: Path) -> Table:
    """Read every cell as text, so that an invalid value is reported with its row."""
    lines, line_ending = _read_lines(path, SAMPLE_LINE_COUNT)
    is_filled = ~lines.str.contains(f"^\ufeff?(sep=.)?[\\s{SEPARATORS}]*$")
    require(is_filled.any(), f"{path} is empty.")
    header_index = is_filled.arg_true()[0]
    separator = max(SEPARATORS, key=re.sub(QUOTED_TEXT, "", lines[header_index]).count)
    pattern = r"\d,\d" if separator == ";" else UNAMBIGUOUS_DECIMAL_COMMA
    has_decimal_comma = separator != "," and lines[header_index + 1 :].str.contains(pattern).any()
    scan = pl.scan_csv(
        path,
        has_header=False,
        separator=separator,
        eol_char=line_ending,
        skip_lines=header_index,
        infer_schema=False,
        glob=False,
    )
    try:
        names = [name or "" for name in scan.head(1).collect().row(0)]
        return _collect_table(path, scan.slice(1), names, header_index + 2, has_decimal_comma)
    except pl.exceptions.PolarsError:
        _require_valid_lines(path, separator, header_index)
        raise


def _read_lines(path: Path, line_count: int | None = None) -> tuple[pl.Series, str]:
    """The first lines and their terminator. Excel's Macintosh format uses a bare carriage return."""
    lines = pl.read_lines(path, n_rows=line_count, glob=False).to_series()
    if len(lines) == 1 and "\r" in lines[0]:
        return lines.str.split("\r")[0][:line_count], "\r"
    return lines, "\n"


def _require_valid_lines(path: Path, separator: str, header_index: int) -> None:
    """Locate a line that Polars rejected, since its errors give no position."""
    lines = _read_lines(path)[0].str.replace_all(QUOTED_TEXT, "")
    counts = lines.str.count_matches(separator, literal=True) + 1
    for index in (counts > counts[header_index]).arg_true().head(1):
        raise UsageError(
            f"{path}, row {index + 1}, column {counts[header_index] + 1}: the row has {counts[index]} cells "
            f"and the header has {counts[header_index]}. Quote any value that contains {separator!r}."
        )
    for index in lines.str.contains('"', literal=True).arg_true().head(1):
        column_number = lines[index].partition('"')[0].count(separator) + 1
        raise UsageError(
            f"{path}, row {index + 1}, column {column_number}: the quotation mark is not closed."
        )


def _collect_table(
    path: Path, scan: pl.LazyFrame, names: list[str], first_row: int, has_decimal_comma: bool = False
) -> Table:
    cells: dict[str, pl.Expr] = {}
    unnamed: list[str] = []
    for index, dtype in enumerate(scan.collect_schema().dtypes()):
        name, cell = names[index].strip(), pl.nth(index)
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            cell = cell.cast(pl.String).str.strip_chars().replace("", None)
        if not name and index:
            # The leading space avoids a collision with the stripped names.
            unnamed.append(name := f" {index + 1}")
        if not INDEX_COLUMN.fullmatch(name):
            require(name not in cells, f"{path} has two columns named {name!r}.")
            is_pattern = name.startswith("^") and name.endswith("$")
            require(
                not is_pattern, f"{path} has a column {name!r}, which Polars reads as a pattern: rename it."
            )
            cells[name] = cell
    require(cells, f"{path} has no named column.")
    # Select by index, since Polars reads some names as patterns.
    rows = scan.select(cell.alias(str(index)) for index, cell in enumerate(cells.values()))
    is_filled = pl.any_horizontal(pl.exclude("row_number").is_not_null())
    frame = rows.with_row_index("row_number", first_row).filter(is_filled).collect(engine="streaming")
    row_numbers = frame.drop_in_place("row_number").to_numpy()
    frame.columns = list(cells)
    table = Table(path, frame, row_numbers, has_decimal_comma)
    for name in unnamed:
        column = frame.drop_in_place(name).alias(name.strip())
        table.require_cells(column, column.is_null(), "{value} is in a column that has no name.")
    return table
