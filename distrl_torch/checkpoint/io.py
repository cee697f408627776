"""Atomic writes and verified reads."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch

from ..errors import DistRLError, UsageError, require

FORMAT = 2
STATE_PATH = Path("checkpoint/state.pt")
"""The agent's file within a run directory."""


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` only once it is completely on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # torch.save turns a failed write into a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise DistRLError(f"Cannot write {path}: {cause}. Any earlier version is unchanged.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_file(path: Path, contents: dict[str, Any]) -> None:
    with open_atomic(path) as file:
        torch.save({**contents, "format": FORMAT}, file)


def read_file(path: Path) -> dict[str, Any]:
    """Tensors, on the CPU, and plain data. A file that holds any other object is rejected."""
    require(path.is_file(), f"There is no checkpoint at {path}.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not verify checksums
            if corrupt_member := archive.testzip():
                raise ValueError(f"bad checksum in {corrupt_member}")
        contents = torch.load(path, map_location="cpu", weights_only=True)
        version = int(contents["format"])
    except Exception as error:
        raise UsageError(
            f"{path} is corrupt, truncated or not a distrl_torch checkpoint ({type(error).__name__}). "
            "Restore it from a backup, or start again in another run_dir."
        ) from error
    require(version <= FORMAT, f"{path} has format {version}; this release reads up to {FORMAT}. Upgrade it.")
    return contents


def copy_to_host(value: Any) -> Any:
    """A deep copy of nested dicts and lists, with each tensor on the CPU."""
    if isinstance(value, dict):
        return {key: copy_to_host(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copy_to_host(item) for item in value]
    return value.to("cpu", copy=True) if isinstance(value, torch.Tensor) else value
