import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import distrl_torch as drl
from distrl_torch import tabular
from distrl_torch.tabular import MDP
from tests.support import assert_close, make_random_mdp

SELF_LOOP = [[[(1.0, 0, 1.0, False)]]]


def test_arrays_with_random_rewards_and_terminal_states():
    transitions = [[[0, 0.5, 0.5]], [[0, 0, 1]], [[0, 0, 0]]]
    mdp = MDP.from_arrays(
        transitions, [[[0, 2]], [[4, 4]], [[9, 9]]], 0.5, reward_probs=[0.5, 0.5], terminal=[2]
    )
    returns = tabular.unprojected(mdp, np.ones((3, 1)), 3)
    assert_close([returns.cdf(z)[0, 0] for z in (0, 2, 4)], [0.25, 0.75, 1])
    assert_close(returns.mean()[:, 0], [2, 4, 0])


def test_rewards_may_depend_on_the_next_state():
    mdp = MDP.from_arrays([[[0.25, 0.75]], [[0, 1]]], [[[4, 0]], [[0, 0]]], 0.5)
    assert_close(tabular.moments(mdp, [[1], [1]], 1)[0, 0], [1 / (1 - 0.125)])


def test_env_and_monte_carlo_match_exact_moments():
    mdp, policy = make_random_mdp(0)
    check_env(mdp.env(None), skip_render_check=True)
    mean, variance = tabular.moments(mdp, policy, central=True)[0, 1]
    env, rng, episode_returns = mdp.env(40), np.random.default_rng(0), []
    for seed in range(2000):
        env.reset(seed=seed)
        action, total, weight, done = 1, 0, 1, False
        while not done:
            state, reward, terminated, truncated, _ = env.step(action)
            total, weight, done = total + weight * reward, weight * mdp.gamma, terminated or truncated
            action = int(rng.random() > policy[state, 0])
        episode_returns.append(total)
    sampled = tabular.monte_carlo(mdp, policy, 100_000, action=1)
    assert_close([sampled.mean(), sampled.var()], [mean, variance], atol=0.01)
    assert_close([np.mean(episode_returns), np.var(episode_returns)], [mean, variance], atol=0.06)


def test_undiscounted_return_converges_with_absorbing_state():
    absorbing = MDP.from_table([[[(0.5, 0, 1, False), (0.5, 1, 0, False)]], [[(1, 1, 0, False)]]], 1.0)
    returns = tabular.evaluate(absorbing, [[1], [1]], drl.Moments(2))[0, 0]
    assert_close([returns.mean(), returns.variance()], [1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDP.from_table([[[(0.5, 0, 0, False)]]], 0.9), "sum to 1"),
        (lambda: MDP.from_table([[[(1, 3, 0, False)]]], 0.9), "next must contain state indices"),
        (lambda: MDP.from_table([[[(1, 0, np.nan, False)]]], 0.9), "finite"),
        (lambda: MDP.from_table({1: 2}, 0.9), "every state and action"),
        (lambda: MDP.from_table(SELF_LOOP, 1.5), "gamma"),
        (lambda: tabular.evaluate(MDP.from_table(SELF_LOOP, 0.9), [1], drl.Moments()), "shape"),
        (lambda: tabular.evaluate(MDP.from_table(SELF_LOOP, 0.9), [[0.9]], drl.Moments()), "sum to 1"),
        (lambda: tabular.evaluate(MDP.from_table(SELF_LOOP, 1), [[1]], drl.Quantiles()), "does not converge"),
        (lambda: tabular.control(MDP.from_table(SELF_LOOP, 1), drl.Quantiles()), "does not converge"),
        (lambda: tabular.unprojected(*make_random_mdp(0), 50, limit=10_000), "limit of 10,000"),
    ],
)
def test_invalid_input_raises_usage_error(call, message):
    with pytest.raises(drl.UsageError, match=message):
        call()


def test_control_finds_frozen_lake_optimum():
    mdp = MDP.from_table(gymnasium.make("FrozenLake-v1").unwrapped.P, 0.99)
    for sketch in (drl.Moments(1), drl.Categorical(), drl.Expectiles(11)):
        solution = tabular.control(mdp, sketch, tolerance=1e-4)
        assert_close(solution.returns.mean()[0].max(), 0.5420, atol=2e-3)
        assert torch.equal(solution.policy.sum(-1), torch.ones(16).double())
