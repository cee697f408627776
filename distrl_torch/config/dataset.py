"""A dataset in a config: where it is, and what identifies it. Its contents are never stored."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..datasets import Dataset
from ..datasets.minari_format import NAME_FIELDS
from ..errors import require

STORED_KEYS = ("path", "columns", "fingerprint", "names")

DatasetLoader = Callable[[Any, Any], Dataset]
"""From a path and `columns`. It is passed in, because reading a run's replay needs a higher layer."""


@dataclass
class DatasetReference:
    """The file is read on first use, so a saved agent acts without it."""

    loader: DatasetLoader
    path: str | None
    columns: Any = None
    fingerprint: str | None = None
    names: Any = None
    """The names of a table's columns, text actions and categories, which give its indices their meaning."""
    contents: Dataset | None = field(default=None, repr=False)

    @classmethod
    def from_value(cls, value: Any, loader: DatasetLoader) -> "DatasetReference":
        """From a `Dataset`, a path, or a mapping with a `path`."""
        if isinstance(value, Dataset):
            return cls(loader, value.source, value.columns, value.fingerprint, read_names(value), value)
        if not isinstance(value, Mapping):
            require(
                isinstance(value, str | os.PathLike), f"dataset must be a Dataset or a path, not {value!r}."
            )
            value = {"path": value}
        for key in value.keys() - set(STORED_KEYS):
            require(False, f"There is no setting 'dataset.{key}': use dataset.path and dataset.columns.")
        require(value.get("path") or value.get("fingerprint"), "dataset.path needs a value.")
        if value.get("fingerprint"):
            return cls(loader, **{"path": None, **value})
        return cls.from_value(loader(value["path"], value.get("columns")), loader)

    def load(self) -> Dataset:
        if self.contents is None:
            require(self.path, "The stored dataset was built in memory: pass it again, as `dataset`.")
            contents = self.loader(self.path, self.columns)
            require(
                contents.fingerprint == self.fingerprint,
                f"{self.path} has changed since this agent learned from it: its fingerprint is "
                f"{contents.fingerprint}, not {self.fingerprint}. Restore it, or start another run.",
            )
            self.contents = contents
        return self.contents

    def require_same_names(self, other: Dataset) -> None:
        """Each table numbers its own text values, so the indices of two tables may mean different things."""
        for key, names in read_names(other).items():
            expected = (self.names or {}).get(key, names)
            require(
                names == expected, f"The dataset has the {key} {names}, but the agent learned {expected}."
            )

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in STORED_KEYS}


def read_names(dataset: Dataset) -> dict[str, Any]:
    values = {key: getattr(dataset, key) for key in NAME_FIELDS if getattr(dataset, key)}
    return {
        key: {column: list(names) for column, names in value.items()}
        if isinstance(value, Mapping)
        else list(value)
        for key, value in values.items()
    }
