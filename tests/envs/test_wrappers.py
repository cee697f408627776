"""`env.wrappers`, and wrappers that hold running statistics."""

import functools
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers

import distrl_torch as drl
from tests.support import (
    SMALL_OVERRIDES,
    SMALL_SETTINGS,
    ScriptedEnv,
    assert_close,
    call_distrl,
    get_weights,
    make_small_agent,
)

SETTINGS = SMALL_SETTINGS | {"eval.episodes": 0, "num_envs": 2}


@pytest.mark.parametrize(
    "entry",
    [
        {"TimeLimit": {"max_episode_steps": 3}},
        {"_target_": "gymnasium.wrappers.TimeLimit", "_partial_": True, "max_episode_steps": 3},
        functools.partial(wrappers.TimeLimit, max_episode_steps=3),
    ],
)
def test_gymnasium_wrapper_loads_without_trust(entry, tmp_path):
    make_small_agent(drl.Gym("CartPole-v1", wrappers=[entry])).save(tmp_path / "agent.pt")
    assert drl.load(tmp_path / "agent.pt").evaluate(2).returns.tolist() == [3, 3]


@pytest.mark.parametrize(
    "arguments",
    [
        ["env.wrappers=[{TimeLimit:{max_episode_steps:3}},doubling.wrap]"],
        ["--config-dir", "mine", "env=short"],
    ],
)
def test_own_wrapper_is_imported_only_with_trust(arguments, working_directory):
    (working_directory / "doubling.py").write_text(
        "import gymnasium\ndef wrap(env): return gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)"
    )
    (working_directory / "mine/env").mkdir(parents=True)
    (working_directory / "mine/env/short.yaml").write_text(
        "_target_: distrl_torch.Gym\nid: CartPole-v1\nwrappers:\n"
        "- {_target_: gymnasium.wrappers.TimeLimit, max_episode_steps: 3}\n- _target_: doubling.wrap"
    )
    call_distrl("train", *arguments, *SMALL_OVERRIDES, "steps=8", "eval.episodes=0", "run_dir=run")
    del sys.modules["doubling"]
    with pytest.raises(drl.UsageError, match="doubling.wrap.*trust"):
        drl.load("run").evaluate(1)
    assert "doubling" not in sys.modules
    assert drl.load("run", trust=True).evaluate(1).returns.tolist() == [6]


def test_unknown_wrapper_suggests_closest_name():
    with pytest.raises(drl.UsageError, match="Did you mean 'TimeLimit'"):
        drl.Agent(drl.Gym("CartPole-v1", wrappers="Timelimit"))


def test_evaluation_normalizes_with_training_statistics(tmp_path):
    class CountingEnv(ScriptedEnv):
        def observe(self):
            return np.array([self.time], np.float32)

    def make_env():
        normalized = wrappers.NormalizeObservation(CountingEnv())
        return wrappers.TransformObservation(normalized, lambda obs: seen.append(obs[0]) or obs, None)

    seen = []
    agent = make_small_agent(make_env, num_envs=1).learn(60)
    agent.save(tmp_path / "agent.pt")
    training_values = np.array([0, 1, 2] * 30 + [0])
    for evaluated in (agent, drl.load(tmp_path / "agent.pt", env=make_env)):
        seen.clear()
        evaluated.evaluate(1)
        assert_close(seen[:3], (np.arange(3) - training_values.mean()) / training_values.std(), atol=1e-3)


def test_resume_with_normalizing_wrappers_matches_uninterrupted_run(tmp_path, caplog):
    env = drl.Gym("CartPole-v1", wrappers=[wrappers.NormalizeObservation, "NormalizeReward"])
    drl.train(env, steps=100, run_dir=tmp_path / "resumed", **SETTINGS)
    resumed, expected = (
        drl.load(drl.train(env, steps=160, run_dir=tmp_path / name, **SETTINGS))
        for name in ("resumed", "uninterrupted")
    )
    assert torch.equal(get_weights(resumed), get_weights(expected))
    assert "cannot be restored" not in caplog.text


def test_resume_without_replay_keeps_statistics(tmp_path):
    env, settings = drl.Gym("CartPole-v1", wrappers="NormalizeObservation"), {"checkpoint.replay": False}
    for steps in (100, 102):
        agent = drl.load(drl.train(env, steps=steps, run_dir=tmp_path, **SETTINGS | settings))
    assert agent.state_dict()["env_statistics"][0]["moments"]["count"][0] > 50


def test_resume_logs_a_reward_wrapper_whose_state_is_lost(caplog):
    class CountingReward(gymnasium.RewardWrapper):
        count = 0

        def reward(self, reward):
            self.count += 1
            return self.count

    agent = make_small_agent(drl.Gym("CartPole-v1", wrappers=[CountingReward]), num_envs=2).learn(120)
    agent.close()
    agent.learn(2)
    assert "cannot be restored" in caplog.text
