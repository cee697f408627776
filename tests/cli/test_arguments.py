"""What reaches a job from the command line and from YAML files. No job trains here."""

import functools
import importlib
import os
from pathlib import Path

import joblib
import pytest
import torch
from hydra.core.plugins import Plugins

from distrl_torch import hardware
from distrl_torch.cli import sweeps, training
from distrl_torch.runs import launch
from tests.support import call_distrl

pytestmark = pytest.mark.usefixtures("working_directory")

EXPERIMENT = "# @package _global_\n# café\ngamma: 0.9\n"
JOBLIB = "-m", "hydra/launcher=joblib"


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that the command would train. joblib runs them in this process."""
    records = []
    monkeypatch.setattr(
        launch, "complete_jobs", lambda *arguments: records.extend(launch.fit_jobs(*arguments))
    )
    monkeypatch.setattr(training, "_report_result", lambda _: None)
    Plugins.instance()  # it imports the plug-in modules again
    launcher = importlib.import_module("hydra_plugins.hydra_joblib_launcher._core")
    monkeypatch.setattr(launcher, "Parallel", lambda **_: joblib.Parallel(1))
    return records


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run_dir=~/x", "label=QR (ours)"], [("home/x", "QR (ours)")]),
        (["run_dir=résultats", "label=0.10"], [("résultats", "0.10")]),
        (["run_dir=2027", "label=Bob's, α=0.1"], [("2027", "Bob's, α=0.1")]),  # noqa: RUF001
        (["run_dir=${seed}", "label='a b'"], [("0", "a b")]),
        (
            ["-m", "root=~/r", "run_dir=é/${label}", "label=0.10,QR (a, b),'c,d'"],
            [("é/0.10", "0.10"), ("é/QR (a, b)", "QR (a, b)"), ("é/c,d", "c,d")],
        ),
    ],
)
def test_paths_and_labels_work_as_typed(arguments, expected, jobs, monkeypatch):
    monkeypatch.setenv("HOME", "home")
    call_distrl("train", *arguments)
    assert [(str(job.directory.path), job.settings.label) for job in jobs] == expected
    assert not Path("~").exists()


def train_experiment(contents):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/first.yaml").write_bytes(contents)
    call_distrl("train", "--config-dir", "conf", "+experiment=first")


@pytest.mark.parametrize("prefix", ["---\n", "\ufeff%YAML 1.1\r\n---\r\n", "# A title\n\n"], ids=repr)
def test_package_directive_is_found_after_prefix(prefix, jobs):
    train_experiment((prefix + EXPERIMENT).encode())
    assert jobs[0].config["gamma"] == 0.9


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encoding_names_file_and_utf8(encoding, jobs):
    with pytest.raises(SystemExit, match="first.yaml is not encoded as UTF-8"):
        train_experiment(EXPERIMENT.encode(encoding))


def test_concurrent_replays_must_fit_together(jobs, monkeypatch):
    monkeypatch.setattr(hardware, "get_free_bytes", lambda _: 22 * 10**9)
    sweep = functools.partial(call_distrl, "train", *JOBLIB, "device=cpu", "steps=1e9", "seed=range(5)")
    capacity = 7 * 10**9 // 44  # CartPole's rows have 44 bytes
    with pytest.raises(SystemExit, match="5 concurrent jobs need 35.0 GB, and 22.0 GB is free"):
        sweep("hydra.launcher.n_jobs=5", f"replay.capacity={capacity}")
    assert not jobs
    sweep("hydra.launcher.n_jobs=5", f"replay.max_capacity={capacity}")
    assert [job.config["replay"]["capacity"] for job in jobs] == [11 * 10**9 // 5 // 44] * 5


def test_jobs_share_cores_evenly(jobs, monkeypatch):
    core_counts = []
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda count: count)
    monkeypatch.setattr(
        torch, "set_num_threads", lambda count: core_counts.append((count, joblib.cpu_count()))
    )
    call_distrl("train", *JOBLIB, "seed=0,1")
    assert core_counts[:2] == [(32, 32)] * 2  # Atari's thread count follows the second


def test_new_job_takes_slot_of_finished_job(tmp_path):
    with sweeps.acquire_slot(tmp_path) as long_job:
        with sweeps.acquire_slot(tmp_path) as short_job:
            pass
        with sweeps.acquire_slot(tmp_path) as next_job:
            assert (long_job, short_job, next_job) == (0, 1, 1)


def test_job_takes_first_idle_gpu(jobs, monkeypatch):
    """Another job holds the first GPU throughout, and these two run one after the other."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(hardware, "find_device", lambda _: torch.device("cpu"))
    with sweeps.acquire_slot(Path("sweep")):
        call_distrl("train", *JOBLIB, "hydra.sweep.dir=sweep", "seed=0,1")
    assert [job.config["device"] for job in jobs] == ["cuda:1", "cuda:1"]
