"""A run directory: its name, its lock and its files."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import filelock
import yaml

from ..checkpoint import FORMAT, STATE_PATH, open_atomic
from ..checkpoint.migrations import migrate_config
from ..config.defaults import Config, flatten_config
from ..errors import UsageError, require
from .evaluations import EvaluationStore, read_json

NON_IDENTITY_KEYS = re.compile(
    r"preset|device|capture|threads|workers|replay\.(device|max_capacity)|root|run_dir|label|num_seeds"
    r"|dataset\.(path|columns.*)|offline\.estimate_updates"
    r"|(eval|log|checkpoint|logger)\..*"
)


def get_identity(config: Config) -> Config:
    """The settings that distinguish one run from another, under dotted keys."""
    values = dict(flatten_config(config))
    if max_capacity := values.get("replay.max_capacity"):  # an automatic capacity depends on the machine
        values["replay.capacity"] = max_capacity
    return {key: value for key, value in values.items() if not NON_IDENTITY_KEYS.fullmatch(key)}


def hash_identity(config: Config, exclude: tuple[str, ...] = ()) -> str:
    identity = {key: value for key, value in get_identity(config).items() if key not in exclude}
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]


def format_name_prefix(env_name: str, config: Config) -> str:
    head, risk = (str(config[name].get("_target_", "custom")).rpartition(".")[2] for name in ("head", "risk"))
    return re.sub(r"[^\w.-]+", "-", f"{env_name}_{head}_{risk}_seed{config['seed']}_")


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self.state_path = path, path / STATE_PATH
        self.config_path, self.metrics_path = path / "config.yaml", path / "metrics.jsonl"
        self.summary_path, self.evaluation_path = path / "summary.json", path / "eval.json"
        self.error_path, self.plot_path = path / "error.txt", path / "curves.png"
        self.best_path, self.estimate_path = path / "best.pt", path / "estimate.json"

    def list_outputs(self) -> list[Path]:
        """The paths that a run overwrites or removes."""
        results = self.metrics_path, self.summary_path, self.evaluation_path, self.plot_path, self.best_path
        return [*results, self.estimate_path, self.error_path, self.state_path.parent]

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """The operating system releases the lock if the process dies."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UsageError(
                f"Another process is running in {self.path}. Wait for it, or use another run_dir."
            ) from None
        except OSError as error:
            raise UsageError(f"Cannot use {self.path} as a run directory: {error}") from None
        try:
            yield
        finally:
            lock.release()

    def read_config(self) -> Config:
        """In the current format, read as plain YAML: nothing in it is interpolated or imported."""
        try:
            config = yaml.load(self.config_path.read_bytes(), yaml.CSafeLoader)
        except (OSError, yaml.YAMLError) as error:
            raise UsageError(f"Cannot read {self.config_path}: {error}") from None
        require(
            isinstance(config, dict) and "format" in config, f"{self.config_path} does not belong to a run."
        )
        return migrate_config(config) if config.pop("format") == 1 else config

    def read_summary(self) -> Config:
        """`{}` if the file is missing or corrupt. Resuming the run writes it again."""
        return read_json(self.summary_path)

    def read_status(self) -> Literal["finished", "stopped", "unfinished", "failed"]:
        """A run is finished once its summary covers the `steps` of its config, which an extension raises.

        It is stopped if a callback ended it earlier.
        """
        if self.error_path.exists():
            return "failed"
        if (summary := self.read_summary()).get("stopped"):
            return "stopped"
        steps = summary.get("steps", 0)
        return "finished" if steps and steps >= self.read_config()["steps"] else "unfinished"

    def read_evaluation(self) -> Config:
        """Of the evaluations at the final step, the one with the most episodes; `{}` if there is none."""
        return EvaluationStore(self.evaluation_path).read_largest(self.read_summary().get("steps", 0))

    def write_config(self, config: Config) -> None:
        with open_atomic(self.config_path) as file:
            file.write(yaml.safe_dump({"format": FORMAT, **config}, sort_keys=False).encode())
