"""Select the reader for a path or a Minari id."""

import os
from pathlib import Path

from ..errors import require
from .dataset import Columns, Dataset
from .minari_format import DATASET_ID, get_minari_root, read_minari

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet")


def load_dataset(path: str | os.PathLike[str], columns: Columns | None = None) -> Dataset:
    """Load a CSV or Parquet table, a Minari directory or a local Minari id.

    `columns` maps a role to the table's name for it, as in `{"action": "dose", "observation": ["x", "y"]}`.
    """
    require(
        isinstance(path, str | os.PathLike), f"path must be a path or a Minari id, not {type(path).__name__}."
    )
    location = Path(path).expanduser().absolute()
    source = str(location)
    if not location.exists():
        require(DATASET_ID.fullmatch(os.fspath(path)), f"The dataset {location} does not exist.")
        location, source = get_minari_root() / path, os.fspath(path)
        require(
            location.is_dir(),
            f"{source} is neither a path nor a Minari dataset in {get_minari_root()}. "
            f"To download it, run: minari download {source}",
        )
    if location.is_dir():
        require(not columns, f"columns applies only to tables, and {source} is a directory.")
        return Dataset(**read_minari(location), source=source)
    require(
        location.name.lower().endswith(TABLE_SUFFIXES),
        f"{source} is neither a Minari directory nor a table ({', '.join(TABLE_SUFFIXES)}).",
    )
    from .tables import load_table

    return load_table(location, columns)
