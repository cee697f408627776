"""Checkpoint files. They survive a kill or a full disk, and reading them runs no code."""

from .io import FORMAT, STATE_PATH, copy_to_host, open_atomic, read_file, write_file
from .migrations import migrate_run, read_agent
from .recovery import restore_replay
from .shards import ReplayShardStore
from .writer import BackgroundWriter

__all__ = [
    "FORMAT",
    "STATE_PATH",
    "BackgroundWriter",
    "ReplayShardStore",
    "copy_to_host",
    "migrate_run",
    "open_atomic",
    "read_agent",
    "read_file",
    "restore_replay",
    "write_file",
]
