"""Environment instances, and limits on their number."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import distrl_torch as drl
from tests.support import SMALL_SETTINGS, ScriptedEnv, assert_close, get_weights, make_small_agent


def test_one_object_in_several_slots_is_refused():
    env = gymnasium.make("CartPole-v1")
    with pytest.raises(drl.UsageError, match=r"same object.*Agent\(env\)"):
        make_small_agent(lambda: env).learn(8)


def test_instance_learns_as_its_id_does_despite_other_use():
    env = gymnasium.make("CartPole-v1")
    agent = make_small_agent(env).learn(50)
    env.reset(seed=5)
    agent.evaluate(2)
    expected = make_small_agent(num_envs=1).learn(100)
    assert torch.equal(get_weights(agent.learn(50)), get_weights(expected))


@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_yields_only_real_transitions(mode, terminated):
    """An observation is `10 * episode + step`, and the reward of step `t` is `t`."""
    constructors = [lambda n=n: ScriptedEnv(range(1, n + 1), terminated, not terminated) for n in (2, 3)]
    agent = make_small_agent(SyncVectorEnv(constructors, autoreset_mode=mode), n_step=1, gamma=0.5).learn(48)
    _, batch = agent.trainer.replay.sample(500)
    before, after, reward, discount = (
        array[batch.weight > 0].flatten().cpu()
        for array in (batch.observation["frames"], batch.next_observation["frames"], *batch[2:4])
    )
    assert_close(after, before + 1)
    assert_close(reward, after % 10)
    assert set(discount[reward == 3].tolist()) == {0 if terminated else 0.5}
    assert set(agent.state.episodes.recent_returns) == {3, 6}
    evaluation = agent.evaluate(3)
    assert (evaluation.returns.tolist(), evaluation.lengths.tolist()) == ([3, 6, 3], [2, 3, 2])
    assert_close(evaluation.bootstrap_discounts, np.array([0.25, 0.125, 0.25]) * (not terminated))


def test_native_vector_env_scores_whole_episodes():
    evaluation = make_small_agent(gymnasium.make_vec("CartPole-v1", 3)).learn(90).evaluate(7)
    assert_close(evaluation.returns, evaluation.lengths)
    assert evaluation.lengths.min() >= 8


@pytest.mark.parametrize("num_envs", [1, 2])
def test_instances_never_exceed_num_envs(num_envs, tmp_path):
    open_envs = set()

    class LimitedEnv(CartPoleEnv):
        def __init__(self):
            if len(open_envs) == num_envs:
                raise OSError("The simulator is in use.")
            super().__init__()
            open_envs.add(self)

        def close(self):
            open_envs.remove(self)

    settings = SMALL_SETTINGS | {"num_envs": num_envs, "steps": 100, "eval.every": 30, "eval.episodes": 3}
    agent = drl.load(drl.train(LimitedEnv, run_dir=tmp_path / "limited", **settings))
    expected = drl.load(drl.train("CartPole-v1", run_dir=tmp_path / "unlimited", **settings))
    assert torch.equal(get_weights(agent), get_weights(expected))
    assert not open_envs


def test_evaluate_in_other_env():
    agent = make_small_agent(ScriptedEnv)
    assert agent.evaluate(2, 0, env=ScriptedEnv((5, 6))).returns.tolist() == [11, 11]
    with pytest.raises(drl.UsageError, match="spaces of `env` differ"):
        agent.evaluate(2, env="CartPole-v1")
