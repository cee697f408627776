"""A run before it starts: its validation, its directory and its lock."""

import contextlib
import functools
import logging
from dataclasses import dataclass, replace
from typing import Any, Self

from .. import checkpoint, hardware, resources
from ..agent import load_dataset
from ..agent.callbacks import Callback
from ..config.agent_config import AgentConfig
from ..config.defaults import Config, flatten_config, merge_configs
from ..config.resolver import add_new_settings, get_implied_settings, require_same_spaces, resolve_config
from ..config.schema import Directory, RunSettings, validate
from ..envs import EnvSpec
from ..errors import UsageError, require
from ..signals import DeferredSignals
from .directory import RunDirectory, format_name_prefix, get_identity, hash_identity
from .loggers import require_logger
from .run import Run

log = logging.getLogger(__name__)


def read_stored_config(run_dir: Any) -> Config | None:
    if run_dir is None:
        return None
    directory = RunDirectory(validate(Directory, run_dir, "run_dir").expanduser())
    return directory.read_config() if directory.config_path.exists() else None


@dataclass(frozen=True)
class Job:
    """A run that has passed every check that is possible before it starts."""

    agent_config: AgentConfig
    settings: RunSettings
    found_directory: RunDirectory | None = None
    """Set on a copy whose settings were adapted to that directory, so that it is not derived again."""
    callback: Callback | None = None

    @classmethod
    def from_arguments(
        cls, preset: str | None = None, trust: bool = False, callback: Callback | None = None, **given: Any
    ) -> Self:
        job = cls(
            *resolve_config(given, preset, read_stored_config(given.get("run_dir")), trust, load_dataset),
            callback=callback,
        )
        job.require_same_run()
        if job.is_finished:
            return job
        require_logger(job.settings.logger)
        return job._adopt_stored_state() if job.directory.state_path.exists() else job

    @functools.cached_property
    def config(self) -> Config:
        return self.agent_config.to_dict() | self.settings.model_dump(mode="json")

    @functools.cached_property
    def directory(self) -> RunDirectory:
        """`run_dir`, or the directory under `root` that holds these settings, or a new one there."""
        if self.found_directory:
            return self.found_directory
        if self.settings.run_dir:
            return RunDirectory(self.settings.run_dir.expanduser())
        for key in (key for key, _ in flatten_config(self.config) if "_opaque_" in key):
            raise UsageError(
                f"`{key.partition('._opaque_')[0]}` is not serializable (a lambda or a local object), so the "
                "run directory cannot be derived from the config. Define it in a module, or pass `run_dir`."
            )
        root = self.settings.root.expanduser()
        prefix = format_name_prefix(self.agent_config.env.name, self.config)
        path = root / (prefix + hash_identity(self.config))
        # A new setting changes the hash, so compare the configs of the directories with the same prefix.
        for other in [] if path.exists() else sorted(root.glob(prefix + "?" * 8)):
            with contextlib.suppress(UsageError, KeyError):
                if not self._list_differences(RunDirectory(other)):
                    return RunDirectory(other)
        return RunDirectory(path)

    @property
    def is_finished(self) -> bool:
        directory, status = self.directory, self.directory.read_status()
        if status == "stopped" and self.callback:
            return bool(directory.read_config()["steps"] >= self.settings.steps)
        return status in ("finished", "stopped") and directory.read_summary()["steps"] >= self.settings.steps

    def require_same_run(self) -> None:
        """Reject a directory that holds anything but this run, with any number of `steps`."""
        directory = self.directory
        if not directory.config_path.exists():
            for path in directory.list_outputs():
                require(not path.exists(), f"{path} exists and belongs to no run: use another run_dir.")
            return
        lines = "".join(
            f"\n  {key}: {text}" for key, text in self._list_differences(directory).items() if key != "steps"
        )
        require(not lines, f"{directory.path} holds a run with other settings; use another run_dir.{lines}")

    def fit_resources(self, max_bytes: int | None = None) -> Self:
        """A copy with the replay's capacity for this machine. Raises if the device or the memory is unfit."""
        free_bytes = hardware.get_free_bytes(resources.HOST)
        free_bytes = min(free_bytes, max_bytes or free_bytes)
        config = resources.fit_replay(self.agent_config, self.settings.steps, free_bytes)
        if config.settings.replay.max_capacity and self.directory.state_path.exists():
            # While the stored capacity fits, only an extension changes it, so that a resume is exact.
            stored = self.directory.read_config()
            previous = resources.replace_capacity(config, old_capacity := stored["replay"]["capacity"])
            grows = self.settings.steps > stored["steps"] and config.settings.replay.capacity > old_capacity
            if resources.estimate_replay_bytes(previous) >= resources.MAX_MEMORY_FRACTION * free_bytes:
                message = "The free memory is too small for replay.capacity=%d: keeping the newest %d rows."
                log.warning(message, old_capacity, config.settings.replay.capacity)
            elif not grows:
                config = previous
        resources.choose_replay_device(config, hardware.find_device(config.settings.device))
        return replace(self, agent_config=config, found_directory=self.directory)

    def open_run(self, signals: DeferredSignals) -> Run:
        return Run(self.agent_config, self.settings, self.config, self.directory, signals, self.callback)

    def _adopt_stored_state(self) -> Self:
        """Take the checkpoint's encoding of observations, and the `steps` of an unfinished extension."""
        directory, settings = self.directory, self.settings
        spec = validate(EnvSpec, checkpoint.read_agent(directory.path)["env_spec"])
        require_same_spaces(self.agent_config.spec, spec)
        if directory.read_summary().get("steps", 0) >= settings.steps:
            settings = settings.model_copy(update={"steps": directory.read_config()["steps"]})
            log.info("%s has an unfinished extension to steps=%d.", directory.path, settings.steps)
        return type(self)(replace(self.agent_config, spec=spec), settings, directory, self.callback)

    def _list_differences(self, directory: RunDirectory) -> dict[str, str]:
        config = self.agent_config
        implied = get_implied_settings(config.settings, config.risk, config.policy)
        old = get_identity(merge_configs(add_new_settings(directory.read_config(), config.spec), implied))
        new = get_identity(self.config)
        keys = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
        return {key: f"{old.get(key)!r:.60} stored, {new.get(key)!r:.60} now" for key in keys}
