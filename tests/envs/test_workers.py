"""Worker processes under signals and launchers."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

import distrl_torch as drl
from distrl_torch.envs import VectorEnvOptions, worker
from tests.support import SMALL_OVERRIDES, SUBPROCESS_ENV, build_command, get_weights, make_small_agent

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SIGNALING_ENV = """
import os, signal, time
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class SignalingEnv(CartPoleEnv):
    '''As Slurm does, signals the trainer's process group and the worker.'''
    step_count = 0

    def __init__(self):
        super().__init__()
        self.index = len(os.listdir("instances"))
        open(f"instances/{self.index}", "w").close()

    def step(self, action):
        self.step_count += 1
        if os.environ.get("SIGNAL_AT") == f"{self.index}:{self.step_count}":
            os.killpg(os.getppid(), signal.SIGTERM)
            os.kill(os.getpid(), signal.SIGTERM)
        return super().step(action)

gymnasium.register("Signaling-v0", SignalingEnv)
"""


@pytest.mark.parametrize(("signal_at", "saved_steps"), [("1:75", range(75, 101)), ("2:3", [100])])
def test_sigterm_to_process_group_saves_and_resumes_exactly(signal_at, saved_steps, working_directory):
    """Instance 0 gives the spec, 1 trains, and 2 evaluates at step 100."""
    Path("signaling.py").write_text(SIGNALING_ENV)
    Path("instances").mkdir()
    overrides = ["env=gym", "env.id=signaling:Signaling-v0", "num_envs=1", "workers=1", "run_dir=run"]
    overrides += [*SMALL_OVERRIDES, "steps=140", "eval.every=100", "eval.episodes=1"]
    result = subprocess.run(
        build_command("train", *overrides),
        env=os.environ | SUBPROCESS_ENV | {"SIGNAL_AT": signal_at},
        process_group=0,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == -signal.SIGTERM, result.stderr
    assert not Path("run/error.txt").exists()
    assert drl.load("run").steps in saved_steps
    resumed = drl.load(drl.train(run_dir="run", workers=0, trust=True))
    assert torch.equal(get_weights(resumed), get_weights(make_small_agent(num_envs=1).learn(140)))


def test_sigterm_abandons_hung_worker_and_saves(tmp_path, monkeypatch):
    class HangingEnv(CartPoleEnv):
        step_count = 0

        def step(self, action):
            self.step_count += 1
            if self.step_count == 6:
                (tmp_path / "pid").write_text(str(os.getpid()))
                os.kill(os.getppid(), signal.SIGTERM)
                time.sleep(120)
            return super().step(action)

    monkeypatch.setattr(worker, "STOP_TIMEOUT", 0.2)
    monkeypatch.setattr(worker, "CLOSE_TIMEOUT", 0.2)
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with pytest.raises(SystemExit):
            drl.train(HangingEnv, num_envs=1, workers=1, steps=100, run_dir=tmp_path / "run")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert time.time() - (tmp_path / "pid").stat().st_mtime < 30
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert drl.load(tmp_path / "run").steps == 5


def test_worker_runs_in_joblib_job_and_env_starts_a_child():
    class ParentEnv(CartPoleEnv):
        def step(self, action):
            child = multiprocessing.Process(target=lambda: sys.exit(7))
            child.start()
            child.join()
            return self.state, child.exitcode, False, False, {}

    def step_once():
        env = drl.Gym(ParentEnv).create_vector_env(VectorEnvOptions(1, seed=0, workers=1))
        env.reset()
        env.step_async(np.array([0]))
        reward = env.step_wait().reward
        env.close()
        return reward.tolist()

    with joblib.externals.loky.ProcessPoolExecutor(1) as executor:  # the joblib launcher's backend
        assert executor.submit(step_once).result() == [7]
