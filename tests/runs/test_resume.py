"""Resuming and extending runs, also after errors."""

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from tests.runs.helpers import assert_same_run, read_log, read_summary, train_run, train_until_killed
from tests.support import ScriptedEnv, get_weights, make_small_agent


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"head": "iqn", "network.noisy": True, "replay.priority": 0.5},
        {"env": "distrl/Cliff-v0", "risk": "static_cvar"},
        {"env": "LunarLander-v3", "head": "categorical"},
        {"env": "FrozenLake-v1", "policy": np.full((16, 4), 0.25)},
    ],
    ids=["default", "noise_and_priorities", "static_cvar", "box2d", "fixed_policy"],
)
def test_resume_matches_uninterrupted_run(settings, tmp_path):
    resumed = tmp_path / "resumed"
    for step in (80, 240, 720):
        train_until_killed(step, resumed, **settings)
    assert_same_run(train_run(resumed, **settings), train_run(tmp_path / "uninterrupted", **settings))
    assert [row["step"] for row in read_log(resumed)] == list(range(80, 801, 80))


@pytest.mark.parametrize("risk", ["mean", "static_cvar"])
def test_weights_are_independent_of_intervals_and_entry_point(risk, tmp_path):
    expected = get_weights(drl.load(train_run(tmp_path / "a", risk=risk)))
    other = train_run(
        tmp_path / "b", risk=risk, **{"log.every": 33, "eval.episodes": 0, "checkpoint.every": 0}
    )
    assert torch.equal(get_weights(drl.load(other)), expected)
    assert torch.equal(
        get_weights(make_small_agent(risk=risk, replay={"capacity": 300}).learn(800)), expected
    )


def test_atari_resume_logs_truncated_episodes(tmp_path):
    settings = {"env": "ALE/Pong-v5", "eval.episodes": 0, "num_envs": 2, "batch_size": 2, "log.every": 100}
    summary = read_summary(train_run(tmp_path, steps=100, **settings))
    assert (summary["frames"], summary["protocol"]) == (400, "sticky")
    rows = read_log(train_run(tmp_path, steps=200, **settings))
    assert [row.get("episodes_truncated_by_resume") for row in rows] == [None, 2]


def test_resume_detects_env_that_ignores_its_seed(tmp_path):
    def make_unseeded_env():
        return gymnasium.wrappers.TransformObservation(
            ScriptedEnv(), lambda obs: obs + np.random.rand(), None
        )

    train_run(tmp_path, make_unseeded_env, steps=80)
    rows = read_log(train_run(tmp_path, make_unseeded_env, steps=160))
    assert rows[-1]["episodes_truncated_by_resume"] == 8


def test_resume_without_replay_repeats_warmup(tmp_path):
    train_run(tmp_path, **{"checkpoint.replay": False})
    assert [path.name for path in (tmp_path / "checkpoint").iterdir()] == ["state.pt"]
    assert read_summary(train_run(tmp_path, steps=1600))["updates"] == 2 * (800 - 64) // 16


def test_env_error_saves_checkpoint_and_error_file(tmp_path):
    class FailingEnv(ScriptedEnv):
        def step(self, action):
            return 1 / 0 if self.episodes > 15 else super().step(action)

    with pytest.raises(drl.EnvError, match="At step 240"):
        train_run(tmp_path, FailingEnv)
    assert drl.load(tmp_path).steps == 240
    assert "ZeroDivisionError" in (tmp_path / "error.txt").read_text()


def test_divergence_keeps_last_finite_checkpoint(tmp_path, monkeypatch):
    train_run(tmp_path, steps=160)
    monkeypatch.setattr(drl.Quantiles, "loss", lambda self, outputs, target: outputs.sum(-1) * torch.nan)
    with pytest.raises(drl.DivergenceError):
        train_run(tmp_path)
    assert drl.load(tmp_path).steps == 160
    assert get_weights(drl.load(tmp_path)).isfinite().all()
