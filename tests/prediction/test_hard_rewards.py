"""Rewards that are rare, far from zero or long-lasting, and static CVaR's edge cases."""

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.policies import score_returns
from distrl_torch.sketches.anchored import Anchored
from distrl_torch.tabular import MDP
from distrl_torch.tasks import textbook
from tests.support import assert_close, make_atoms, make_small_agent


@pytest.mark.parametrize("inner", [drl.Quantiles(8), drl.Categorical(11), drl.MMD(8)], ids=repr)
def test_anchored_sketch_learns_mean_of_outcome_that_it_cannot_represent(inner):
    sketch, target = Anchored(inner), make_atoms([1.0, -3000.0], [0.999, 0.001])
    outputs = torch.zeros(sketch.size, dtype=torch.float64, requires_grad=True)
    for _ in range(20):
        (gradient,) = torch.autograd.grad(sketch.loss(outputs, target), outputs)
        outputs = outputs - 0.25 * gradient
    returns = sketch.impute(sketch.decode(outputs))
    assert_close([returns.mean().item(), returns.atoms().mean().item()], -2.001, atol=1e-4)


def test_widening_range_keeps_means_of_sharp_categorical_head():
    critic, observation = (
        make_small_agent(head="categorical", device="cpu").critic,
        {"frames": torch.randn(9, 1, 4)},
    )
    critic.head.output.weight.mul_(30)
    expected = critic.predict(observation).mean()
    critic.rescale_outputs(-5.2, 5.2)
    assert_close(critic.predict(observation).atoms().mean(), expected, atol=1e-4)


def test_spread_is_right_at_offset_of_a_million():
    mdp = MDP.from_table([[[(0.5, 0, 1e6 - 1, True), (0.5, 0, 1e6 + 1, True)]]], 1.0)
    returns = make_small_agent(mdp.env, update_every=8, batch_size=64).learn(4000).returns(0)
    assert_close([returns.mean().item() - 1e6, returns.std().item()], [0, 1], atol=0.15)


def test_mean_converges_at_discount_near_one():
    """Without solving for the offset, 60 target updates would reach 26% of it."""
    mdp = MDP.from_table([[[(1.0, 0, 1, False)]]], 0.999)
    agent = make_small_agent(mdp.env, gamma=0.999, update_every=8, target={"every": 80}).learn(4800)
    assert_close(agent.returns(0).mean(), [1000], atol=30)


@pytest.mark.parametrize("task", [textbook.bernoulli, textbook.skewed_chain, textbook.crash])
def test_four_moments_give_cvar_of_skewed_returns(task):
    mdp = task()
    exact = drl.tabular.evaluate(mdp, mdp.uniform_policy(), drl.Categorical(501))[0, 0]
    imputed = drl.Moments().impute(drl.Moments().project(exact))
    assert_close(drl.Moments().project(imputed.atoms()), drl.Moments().project(exact), atol=1e-3, rtol=0.01)
    assert abs(drl.CVaR(0.1)(imputed) - drl.CVaR(0.1)(exact)) < 0.2 * exact.std()


def test_static_cvar_tie_break_does_not_outweigh_small_level():
    returns = make_atoms([[[0.0, 0.0], [-1.0, 10.0]]], [0.01, 0.99])
    scores = score_returns(drl.StaticCVaR(0.01), returns, {"stock": torch.zeros(1)})
    assert_close(scores, [[0, -1 + 0.002 * 9.89]])


def test_training_returns_leave_out_episodes_with_random_stock():
    class EchoEnv(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, action, True, False, {}

    agent = make_small_agent(EchoEnv, risk="static_cvar", warmup_steps=10**6, device="cpu").learn(400)
    storage, episodes = agent.trainer.replay.storage, agent.state.episodes
    indices = storage.to_indices(torch.arange(1, 101, 2)[:, None])
    is_own = storage.read("stock", indices) == agent.state.memory.initial_stock
    assert episodes.unlogged_returns == storage.read("reward", indices)[is_own].tolist()
    assert episodes.episode_count == 400
    assert np.isclose(len(episodes.unlogged_returns) / 400, 0.7, atol=0.07)
