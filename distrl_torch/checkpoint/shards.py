"""The replay's columns as immutable files, so that a checkpoint writes only the new rows."""

import contextlib
import logging
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from ..errors import UsageError
from ..replay import StreamStorage
from .io import read_file, write_file
from .writer import BackgroundWriter

log = logging.getLogger(__name__)

MAX_SHARD_BYTES = 32 * 2**20
SHARD_NAME = re.compile(r"(\.)?(replay|frames|masks|links|payoffs|needs)-\d+-\d+\.pt(?(1)\.partial)")
"""A shard or a block of format 1, complete or partially written."""

Shard = list[list[int]]
"""`[starts, stops]`: the range of positions that a file holds of each stream."""


def get_shard_name(shard: Shard) -> str:
    return f"replay-{int(sum(shard[0]))}-{int(sum(shard[1]))}.pt"


def split_into_shards(starts: list[int], stops: list[int], row_bytes: int, capacity: int) -> Iterator[Shard]:
    """Shards of at most about 1/16 of `capacity`, so that evicted rows leave the disk soon."""
    lengths, max_rows = np.subtract(stops, starts), max(min(MAX_SHARD_BYTES // row_bytes, capacity // 16), 1)
    count = math.ceil(lengths.sum() / max_rows)
    edges = [(starts + lengths * index // max(count, 1)).tolist() for index in range(count + 1)]
    return ([start, stop] for start, stop in pairwise(edges) if start != stop)


class ReplayShardStore:
    """Call `save`, commit the list that it returns, and then pass that list to `remove_unlisted`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.shards: list[Shard] = []
        self.owned_names: set[str] = set()
        """The files that this run wrote, which are the only ones that it removes."""

    def save(self, storage: StreamStorage, writer: BackgroundWriter) -> list[Shard]:
        """Copy the new rows to the host now, and write them in the background."""
        cursor, oldest = storage.cursor.tolist(), _get_oldest_positions(storage)
        self.shards = [shard for shard in self.shards if (shard[1] > oldest).any()]
        starts = np.maximum(self.shards[-1][1], oldest) if self.shards else oldest
        row_bytes = sum(column[0].nbytes for column in storage.columns.values())
        for shard in split_into_shards(starts.tolist(), cursor, row_bytes, storage.zero_index):
            indices = storage.list_indices(*shard)
            columns = {name: storage.read(name, indices).cpu() for name in storage.columns}
            writer.submit(write_file, self.directory / get_shard_name(shard), {"columns": columns})
            self.shards.append(shard)
            self.owned_names.add(get_shard_name(shard))
        return list(self.shards)

    def load(self, storage: StreamStorage, shards: list[Shard]) -> int:
        """Fill `storage`, whose cursor is already restored. Returns the number of missing or corrupt shards.

        Rows that no shard holds become `first` rows, which are not transitions; so does the next row.
        """
        loaded = oldest = _get_oldest_positions(storage)
        for shard in shards:
            path = self.directory / get_shard_name(shard)
            try:
                columns = read_file(path)["columns"]
            except UsageError:
                log.warning(
                    "%s is missing or corrupt: its %d replay rows are lost.", path, np.ptp(np.sum(shard, 1))
                )
                continue
            starts, stops = np.maximum(shard, oldest)
            is_kept = np.concatenate([np.arange(a, b) >= c for a, b, c in zip(*shard, oldest, strict=True)])
            indices = storage.list_indices(starts.tolist(), stops.tolist())
            for name, rows in columns.items():
                storage.columns[name][indices] = rows[torch.from_numpy(is_kept)].to(indices.device)
            _clear_rows(storage, loaded, starts, np.minimum(starts + (loaded < starts), stops))
            loaded = stops
            self.shards.append(shard)
        cursor = np.array(storage.cursor.tolist())
        _clear_rows(storage, loaded, cursor, cursor)
        self.owned_names |= set(map(get_shard_name, shards))
        return len(shards) - len(self.shards)

    def remove_orphans(self) -> None:
        """Remove the shards that a killed process left. A file that only has the name of one is kept."""
        for path in self.directory.glob("*"):
            if SHARD_NAME.fullmatch(path.name) and path.name not in self.owned_names:
                with contextlib.suppress(UsageError):
                    if path.suffix == ".partial" or read_file(path).keys() & {"columns", "rows"}:
                        path.unlink()

    def remove_unlisted(self, shards: list[Shard]) -> None:
        for name in self.owned_names - set(map(get_shard_name, shards)):
            (self.directory / name).unlink(missing_ok=True)
            self.owned_names.remove(name)


def _get_oldest_positions(storage: StreamStorage) -> np.ndarray:
    return np.maximum(np.subtract(storage.cursor.tolist(), storage.length), 0)


def _clear_rows(storage: StreamStorage, starts: np.ndarray, stops: np.ndarray, ends: np.ndarray) -> None:
    """Zero the rows from `starts` to `stops`, and mark those from `starts` to `ends` as `first`."""
    indices = storage.list_indices(starts.tolist(), stops.tolist())
    for name, column in storage.columns.items():
        column[indices] = name == "action_mask"  # an empty mask would give a NaN target
    storage.columns["first"][storage.list_indices(starts.tolist(), ends.tolist())] = True
