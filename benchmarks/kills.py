"""Stop a run 50 times at random moments, resume it each time, and compare it with an uninterrupted run.

Each stop is SIGKILL or SIGTERM to the run's process group, during training, an evaluation or a save.
"""

import argparse
import collections
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch

import distrl_torch as drl
from distrl_torch.runs.metrics import read_metrics

SETTINGS = """batch_size=32 log.every=40 checkpoint.every=120 eval.every=400 eval.episodes=2
replay.capacity=2000 replay.priority=0.5 device=cpu"""
STEPS_PER_KILL = 400
STOPS = [
    *itertools.product([signal.SIGTERM], ["evaluation", "save", "training"]),
    *itertools.product([signal.SIGKILL], ["save", "training"]),
]


def start_run(run_directory, steps, workers):
    """In a new process group, whose id is the process's."""
    script = Path(__file__).parents[1] / "train.py"
    overrides = [f"run_dir={run_directory}", f"steps={steps}", f"workers={workers}", *SETTINGS.split()]
    return subprocess.Popen([sys.executable, script, *overrides], stdout=subprocess.DEVNULL, process_group=0)


def complete_run(run_directory, steps):
    """The final weights, and the rows of the log without their timings."""
    assert start_run(run_directory, steps, workers=0).wait() == 0
    rows = read_metrics(run_directory / "metrics.jsonl")
    weights = torch.cat([tensor.flatten() for tensor in drl.load(run_directory).critic.parameters()])
    return weights, [row | {"seconds": 0, "steps_per_second": 0} for row in rows]


def is_written_after(path, start_time):
    try:
        return path.stat().st_mtime > start_time
    except FileNotFoundError:
        return False


def is_evaluating(process):
    """Evaluation starts a second worker. A worker that is ready leads a process group of its own."""
    try:
        children = psutil.Process(process.pid).children()
        return sum(os.getpgid(child.pid) == child.pid for child in children) > 1
    except (psutil.Error, ProcessLookupError):
        return False


def stop_run(run_directory, steps, number, phase, delay):
    start_time, process = time.time(), start_run(run_directory, steps, workers=1)

    def wait_until(condition):
        while not condition():
            assert process.poll() is None, f"the run exited with {process.returncode} before the {phase}"
            time.sleep(0.001)

    def is_saving():
        return any(is_written_after(path, start_time) for path in run_directory.glob("checkpoint/.*.partial"))

    try:
        wait_until(lambda: is_written_after(run_directory / "metrics.jsonl", start_time))
        time.sleep(delay)
        wait_until({"evaluation": lambda: is_evaluating(process), "save": is_saving}.get(phase, lambda: True))
        os.killpg(process.pid, number)
        assert process.wait(60) == -number, f"the run exited with {process.returncode} after {number.name}"
    finally:
        process.kill()
    assert not (run_directory / "error.txt").exists()


def main(root, kill_count):
    run_directory, rng, steps = root / "interrupted", random.Random(0), STEPS_PER_KILL * (kill_count + 1)
    stops = list(itertools.islice(itertools.cycle(STOPS), kill_count))
    for number, phase in stops:
        stop_run(run_directory, steps, number, phase, delay=rng.uniform(0, 0.1))
    for (number, phase), count in collections.Counter(stops).items():
        print(f"{number.name} during {phase}: {count}")
    print(f"{kill_count} kills reached step {drl.load(run_directory).steps:,} of {steps:,}")
    weights, rows = complete_run(run_directory, steps)
    expected_weights, expected_rows = complete_run(root / "uninterrupted", steps)
    print(f"Equal weights: {torch.equal(weights, expected_weights)}. Equal logs: {rows == expected_rows}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), parser.parse_args().kills)
