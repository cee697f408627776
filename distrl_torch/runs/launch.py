"""`train`: from its arguments to a job for each seed, and through their runs."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any

from .. import hardware, resources
from ..agent.callbacks import Callback, require_callback
from ..config.defaults import merge_configs
from ..config.schema import SeedCount, validate
from ..errors import require
from ..signals import DeferredSignals
from .group import RunGroup
from .job import Job

log = logging.getLogger(__name__)


def train(
    env: Any = None,
    head: Any = None,
    *,
    preset: str | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    num_seeds: int | None = None,
    **settings: Any,
) -> Any:
    """What `distrl train` does. Returns the run directory, or with `num_seeds` a list of them.

    Calling it again resumes the run, or leaves a finished one unchanged. If `run_dir` holds a run, omitted
    arguments keep their stored values.

    Args:
        env: The environment, as for `Agent`.
        head: The sketch, as for `Agent`.
        preset: A paper's settings, from `conf/preset/`.
        callback: Called as `callback(agent, metrics)` with each row of the log. Keys that it adds to
            `metrics` are logged. Returning `False` evaluates, saves and stops the run, which then continues
            only without a callback or with more `steps`.
        trust: Whether to import code that only the stored config names.
        num_seeds: The number of consecutive seeds, from `seed`, to train together in this process.
        **settings: The other arguments of `Agent`, and any key of `conf/config.yaml`, such as `steps`.
    """
    require_callback(callback)
    jobs = create_jobs(
        num_seeds, env=env, head=head, preset=preset, callback=callback, trust=trust, **settings
    )
    for job in jobs:
        if job.is_finished and job.directory.read_status() == "stopped":
            message = "A callback stopped %s. To continue it, omit the callback or raise steps."
            log.warning(message, job.directory.path)
    complete_jobs(jobs, resources.read_job_memory_bytes())
    paths = [job.directory.path for job in jobs]
    return paths[0] if num_seeds is None else paths


def create_jobs(num_seeds: int | None = None, **arguments: Any) -> list[Job]:
    """A job for each seed, from the arguments of `train`."""
    count = 1 if num_seeds is None else validate(SeedCount, num_seeds, "num_seeds")
    require(
        count == 1 or arguments.get("run_dir") is None,
        f"num_seeds={count} needs a run directory for each seed: give `root` in place of `run_dir`.",
    )
    first = Job.from_arguments(**arguments)
    seeds = range(first.config["seed"] + 1, first.config["seed"] + count)
    return [first, *(Job.from_arguments(**merge_configs(arguments, {"seed": seed})) for seed in seeds)]


def fit_jobs(jobs: Sequence[Job], max_bytes: int | None = None) -> list[Job]:
    """The unfinished `jobs`, with replays that share `max_bytes` of host memory."""
    jobs, free_bytes = [job for job in jobs if not job.is_finished], hardware.get_free_bytes(resources.HOST)
    free_bytes = min(free_bytes, max_bytes or free_bytes)
    jobs = [job.fit_resources(free_bytes // len(jobs)) for job in jobs]
    if len(jobs) > 1:
        resources.require_room_for_seeds([job.agent_config for job in jobs], free_bytes)
    return jobs


def complete_jobs(jobs: Sequence[Job], max_bytes: int | None = None) -> None:
    jobs = fit_jobs(jobs, max_bytes)
    # A scheduler's signal handler may let the process continue.
    while not all(job.is_finished for job in jobs):
        with DeferredSignals() as signals, contextlib.ExitStack() as stack:
            for job in jobs:
                stack.enter_context(job.directory.acquire_lock())
                job.require_same_run()  # now under the lock
            runs = [
                stack.enter_context(contextlib.closing(job.open_run(signals)))
                for job in jobs
                if not job.is_finished
            ]
            if runs:
                RunGroup(runs, signals).complete()
