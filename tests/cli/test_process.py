"""Behavior that needs a separate process: imports, `train.py` and signals."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest
import torch

import distrl_torch as drl
from distrl_torch.runs.metrics import read_metrics
from tests.runs.helpers import assert_same_run
from tests.support import (
    ROOT,
    SMALL_OVERRIDES,
    SMALL_SETTINGS,
    SUBPROCESS_ENV,
    build_command,
    format_overrides,
    get_weights,
    make_small_agent,
)

LONG_RUN_SETTINGS = SMALL_SETTINGS | {
    "steps": 1_000_000,
    "log.every": 200,
    "checkpoint.every": 400,
    "eval.every": 1000,
    "eval.episodes": 2,
}


@pytest.mark.parametrize("args", [["--help"], ["train", "--help"]], ids=" ".join)
def test_help_does_not_import_torch(args):
    code = (
        "import sys; from distrl_torch.cli import main\ntry: main()\nfinally: print('torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, *args], cwd=ROOT, text=True)
    assert "static_cvar" in output
    assert output.endswith("False\n")


def test_train_py_matches_python_api(tmp_path):
    overrides = "steps=400", "seed=3", "risk=cvar", "head.size=9", *SMALL_OVERRIDES
    output = subprocess.check_output([sys.executable, ROOT / "train.py", *overrides], cwd=tmp_path, text=True)
    (run_dir,) = (tmp_path / "runs").iterdir()
    assert "Evaluation score" in output
    assert (run_dir / "curves.png").exists()
    agent = make_small_agent(head=drl.Quantiles(9), risk=drl.CVaR(0.1), seed=3).learn(400)
    assert torch.equal(get_weights(drl.load(run_dir)), get_weights(agent))


def start_training(run_dir):
    """Start a process, and wait until it logs a new row."""
    log_path = run_dir / "metrics.jsonl"
    row_count = len(read_metrics(log_path))
    command = build_command("train", f"run_dir={run_dir}", *format_overrides(LONG_RUN_SETTINGS))
    process = subprocess.Popen(command, cwd=run_dir.parent, env=os.environ | SUBPROCESS_ENV)
    while len(read_metrics(log_path)) <= row_count and process.poll() is None:
        time.sleep(0.01)
    return process


def test_resume_after_signals_matches_uninterrupted_run(tmp_path):
    run_dir, rng = tmp_path / "interrupted", random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = start_training(run_dir)
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal(number)
        assert process.wait(60) in (-number, 128 + number)
        if number != signal.SIGKILL:
            assert drl.load(run_dir).steps >= read_metrics(run_dir / "metrics.jsonl")[-1]["step"]
    steps = drl.load(run_dir).steps + 1000
    uninterrupted = drl.train(run_dir=tmp_path / "uninterrupted", **LONG_RUN_SETTINGS | {"steps": steps})
    assert_same_run(drl.train(run_dir=run_dir, steps=steps), uninterrupted)
