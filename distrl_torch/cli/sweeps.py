"""What a sweep adds to its jobs: validation before the first one starts, and a partition of the machine."""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from ..errors import UsageError, require
from .overrides import list_overrides, read_arguments

if TYPE_CHECKING:
    from ..runs.job import Job


class ValidateJobs(Callback):
    """Stop a sweep before its first job if any job is invalid, or if the replays exceed the memory."""

    def on_multirun_start(self, config: DictConfig, config_name: str | None = None, **_: Any) -> None:
        import joblib

        from .. import hardware, resources
        from ..runs.launch import fit_jobs

        jobs, launcher = _list_jobs(config, config_name), config.hydra.launcher
        launcher_name = launcher._target_.rpartition(".")[2]
        if launcher_name == "SlurmLauncher":
            return  # its jobs run on other machines
        free_bytes, job_count = hardware.get_free_bytes(resources.HOST), 1
        if launcher_name == "JoblibLauncher":
            job_count = min(joblib.effective_n_jobs(launcher.n_jobs), len(jobs) or sys.maxsize)
            # `joblib.cpu_count`, which also sizes Atari's thread pool, follows LOKY_MAX_CPU_COUNT.
            core_count = max(joblib.cpu_count() // job_count, 1)
            variables = {
                "LOKY_MAX_CPU_COUNT": core_count,
                resources.JOB_MEMORY_VARIABLE: free_bytes // job_count,
            }
            config.hydra.overrides.hydra.extend(
                [f"++hydra.job.env_set.{name}='{value}'" for name, value in variables.items()]
            )
        replay_bytes = []
        for name, seeds in jobs.items():
            with _exit_on_error(name):
                fitted = fit_jobs(seeds, free_bytes // job_count)
                replay_bytes.append(sum(_estimate_host_bytes(job, job_count) for job in fitted))
        total = sum(sorted(replay_bytes)[-job_count:])
        with _exit_on_error("the free memory"):
            require(
                total < resources.MAX_MEMORY_FRACTION * free_bytes,
                f"The replays of {job_count} concurrent jobs need {total / 1e9:,.1f} GB, and "
                f"{free_bytes / 1e9:,.1f} GB is free. Lower hydra.launcher.n_jobs or replay.capacity.",
            )


@contextlib.contextmanager
def acquire_resources(device: str) -> Iterator[dict[str, Any]]:
    """Within a job of a joblib sweep, set the thread count, and yield any setting that assigns a GPU."""
    import joblib
    import torch

    from ..resources import read_job_memory_bytes

    if is_joblib_job := read_job_memory_bytes() is not None:
        torch.set_num_threads(joblib.cpu_count())
    if is_joblib_job and device == "auto" and (gpu_count := torch.cuda.device_count()) > 1:
        with acquire_slot(Path(HydraConfig.get().sweep.dir)) as slot:
            yield {"device": f"cuda:{slot % gpu_count}"}
    else:
        yield {}


@contextlib.contextmanager
def acquire_slot(directory: Path) -> Iterator[int]:
    """The lowest index that no running job holds. Job numbers collide, since jobs end in any order."""
    import filelock

    with contextlib.ExitStack() as stack:
        for slot in itertools.count():
            with contextlib.suppress(filelock.Timeout):
                stack.enter_context(filelock.FileLock(directory / f".slot-{slot}.lock", blocking=False))
                break
        yield slot


def _list_jobs(config: DictConfig, config_name: str | None) -> dict[str, list["Job"]]:
    """The seeds of each unfinished job, by its overrides."""
    from ..runs.launch import create_jobs

    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        return {}  # other sweepers choose their jobs adaptively
    params = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    sweep = OverridesParser.create().parse_overrides([*params, *list_overrides(config.hydra)])
    jobs, paths = {}, set()
    for overrides in BasicSweeper.split_arguments(sweep, None)[0]:
        with _exit_on_error(name := " ".join(overrides).replace("++", "")):
            arguments = read_arguments(hydra.compose(config_name, overrides), config_name, overrides)
            jobs[name] = create_jobs(**arguments)
            for path in (job.directory.path for job in jobs[name]):
                require(path not in paths, f"Another job also uses {path}.")
                paths.add(path)
    return {name: seeds for name, seeds in jobs.items() if not all(job.is_finished for job in seeds)}


def _estimate_host_bytes(job: "Job", job_count: int) -> int:
    import torch

    from .. import hardware, resources

    config = job.agent_config
    gpu_count = max(torch.cuda.device_count(), 1) if config.settings.device == "auto" else 1
    device, jobs_per_gpu = hardware.find_device(config.settings.device), math.ceil(job_count / gpu_count)
    return (
        0 if resources.fits_on_gpu(config, device, jobs_per_gpu) else resources.estimate_replay_bytes(config)
    )


@contextlib.contextmanager
def _exit_on_error(cause: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:  # Hydra would turn an exception into a warning
        sys.exit(f"Error: no job was started, because of {cause}:\n{error}")
