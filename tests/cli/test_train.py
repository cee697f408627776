"""`distrl train` and its sweeps."""

import sys
from pathlib import Path

import pytest

from tests.runs.helpers import read_config, read_summary
from tests.support import SMALL_OVERRIDES, call_distrl, run_distrl

CUSTOM_ENV_SOURCE = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self, force=10, fail=False):
        super().__init__()
        self.force_mag, self.fail = force, fail

    def step(self, action):
        assert not self.fail
        return super().step(action)

gymnasium.register("Pole-v0", Pole, max_episode_steps=30)
"""
CUSTOM_ENV_OVERRIDES = ["env=gym", "env.id=mylab:Pole-v0", *SMALL_OVERRIDES, "steps=2e2", "eval.episodes=2"]
JOBLIB_OVERRIDES = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


@pytest.fixture(autouse=True)
def _write_custom_env(working_directory):
    (working_directory / "mylab.py").write_text(CUSTOM_ENV_SOURCE)
    sys.path.remove(str(working_directory))  # the command itself must make it importable


def test_custom_env_and_experiment_file_with_bom_and_crlf():
    Path("conf/experiment").mkdir(parents=True)
    text = "# @package _global_\r\n# café\r\ndefaults:\r\n  - override /head: moment\r\ngamma: 0.9\r\n"
    Path("conf/experiment/first.yaml").write_bytes(text.encode("utf-8-sig"))
    overrides = "+experiment=first", *CUSTOM_ENV_OVERRIDES, "env.kwargs.force=5", "run_dir=run"
    call_distrl("train", "--config-dir", "conf", *overrides)
    config = read_config(Path("run"))
    assert (config["gamma"], config["head"]["size"], config["env"]["kwargs"]) == (0.9, 4, {"force": 5})
    with pytest.raises(SystemExit, match="--trust"):
        call_distrl("eval", "run")
    call_distrl("eval", "run", "--trust", "--episodes", 5)


def test_code_named_by_command_needs_no_trust():
    call_distrl("train", *CUSTOM_ENV_OVERRIDES, "env.kwargs.force=5", "run_dir=run")
    call_distrl("train", "env=gym", "env.id=mylab:Pole-v0", "run_dir=run", "steps=240")
    assert read_summary(Path("run"))["steps"] == 240
    assert read_config(Path("run"))["env"]["kwargs"] == {"force": 5}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["stpes=5"], "Did you mean 'steps'"),
        (["+typo=1"], "no setting 'typo'"),
        (["head=quantil"], "Did you mean 'quantile'"),
        (["env=gym"], "env.id needs a value"),
        (["env.game=pong"], "It applies to env=atari or env=minatar"),
        (["-m", "risk=cvar", "risk.alpha=0.5,2"], "no job was started"),
        (["-m", "seed=0,1", "run_dir=same"], "Another job also uses"),
    ],
)
def test_usage_error_exits_with_message_and_creates_no_run(args, message, capsys):
    with pytest.raises(SystemExit, match=f"(?s)^Error: .*{message}"):
        call_distrl("train", *args)
    assert "Traceback" not in capsys.readouterr().err
    assert not list(Path().rglob("config.yaml"))


def test_failed_job_does_not_stop_sweep_and_rerun_skips_finished_jobs():
    with pytest.raises(SystemExit, match="AssertionError"):
        call_distrl("train", "-m", *CUSTOM_ENV_OVERRIDES, "env.kwargs.fail=true,false")
    (summary,) = Path().glob("runs/*/summary.json")
    before = summary.read_bytes()
    call_distrl("train", "-m", *CUSTOM_ENV_OVERRIDES, "env.kwargs.fail=false", "seed=0,1")
    assert len(list(Path().glob("runs/*/summary.json"))) == 2
    assert summary.read_bytes() == before


def test_joblib_sweep_isolates_failures_skips_finished_jobs_and_keeps_stored_settings(tmp_path):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/first.yaml").write_text("---\n# @package _global_\ngamma: 0.9\n", "utf-8-sig")
    overrides = "--config-dir=conf", "+experiment=first", *CUSTOM_ENV_OVERRIDES, "env.kwargs.fail=true,false"
    assert run_distrl("train", "-m", *overrides, *JOBLIB_OVERRIDES, cwd=tmp_path, check=False).returncode == 1
    (summary,) = Path().glob("runs/*/summary.json")
    assert read_config(summary.parent)["gamma"] == 0.9
    before = summary.read_bytes()
    call_distrl("train", *CUSTOM_ENV_OVERRIDES, "steps=80", "gamma=0.5", "run_dir=short")
    stored = read_config(Path("short"))
    overrides = f"run_dir={summary.parent},short", "steps=200", "--trust"
    run_distrl("train", "-m", *JOBLIB_OVERRIDES, *overrides, cwd=tmp_path)
    assert summary.read_bytes() == before
    assert read_config(Path("short")) == stored | {"steps": 200}
    assert read_summary(Path("short"))["steps"] == 200
