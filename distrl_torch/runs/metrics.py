"""The local log: one JSON object a line."""

import contextlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from ..errors import DistRLError

log = logging.getLogger(__name__)


class MetricsLog:
    """`size` is the length in bytes at the last checkpoint. Later lines are discarded and written again."""

    def __init__(self, path: Path, size: int) -> None:
        self.path = path
        path.touch()
        self.size = path.read_bytes().rfind(b"\n", 0, size) + 1
        os.truncate(path, self.size)
        if self.size < size:
            last_step = max((row["step"] for row in read_metrics(path)), default=0)
            log.warning(
                "%s is truncated: its rows from after step %d to the checkpoint are lost.", path, last_step
            )

    def append(self, row: dict[str, Any]) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(row).encode() + b"\n")
                file.flush()
                self.size = file.tell()
        except OSError as error:
            raise DistRLError(
                f"Cannot write {self.path}: {error}. The last checkpoint is unchanged."
            ) from error

    def sync(self) -> None:
        with self.path.open("ab") as file:
            os.fsync(file.fileno())


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """The complete, valid lines. A running or killed run may also have a partial last line."""
    rows = []
    for line in path.read_bytes().split(b"\n")[:-1] if path.exists() else []:
        with contextlib.suppress(ValueError):
            rows.append(json.loads(line))
    return rows
