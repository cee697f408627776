"""Short runs, and assertions on their directories."""

import contextlib

import pytest
import torch
import yaml

import distrl_torch as drl
from distrl_torch.runs.directory import RunDirectory
from distrl_torch.runs.job import Job
from distrl_torch.runs.metrics import read_metrics
from distrl_torch.runs.run import Run
from distrl_torch.signals import DeferredSignals
from tests.support import SMALL_SETTINGS, get_weights

RUN_SETTINGS = SMALL_SETTINGS | {
    "steps": 800,
    "log.every": 80,
    "checkpoint.every": 160,
    "eval.every": 400,
    "eval.episodes": 2,
    "replay.capacity": 300,
}


class SimulatedKill(BaseException):
    pass


def train_run(run_dir, env="CartPole-v1", **settings):
    return drl.train(env, **RUN_SETTINGS | {"run_dir": run_dir} | settings)


def train_until_killed(step, run_dir, **settings):
    """Train until the log reaches `step`, and stop there without saving."""
    log_metrics = Run._log_metrics

    def log_and_raise(run, eval_returns):
        log_metrics(run, eval_returns)
        if run.agent.steps >= step:
            raise SimulatedKill

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "_log_metrics", log_and_raise)
        with pytest.raises(SimulatedKill):
            train_run(run_dir, **settings)


def load_replay(run_dir, **settings):
    """The replay as a resume restores it."""
    job = Job.from_arguments(run_dir=run_dir, **settings).fit_resources()
    run = Run(job.agent_config, job.settings, job.config, job.directory, DeferredSignals())
    with contextlib.closing(run):
        return run.trainer.replay


def read_log(run_dir):
    """The metrics, without the timings."""
    rows = read_metrics(run_dir / "metrics.jsonl")
    return [{key: value for key, value in row.items() if "second" not in key} for row in rows]


def read_summary(run_dir):
    return RunDirectory(run_dir).read_summary()


def read_config(run_dir):
    return RunDirectory(run_dir).read_config()


def update_config(run_dir, /, **values):
    path = run_dir / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | values))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_same_run(first, second):
    assert torch.equal(get_weights(drl.load(first, trust=True)), get_weights(drl.load(second, trust=True)))
    assert read_log(first) == read_log(second)
