"""Off-policy estimates against exact answers."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.offline.rows import STOCK, PolicyRows
from tests.support import assert_close, make_small_agent


def make_chain_dataset(seed=0, count=1000, observation_noise=0.0, action_rate=0.5, is_continuous=False):
    """Two steps. Action `a` pays `a + N(0, 1)`. The observation is the step."""
    rng = np.random.default_rng(seed)
    steps = np.tile([0, 1], count)
    actions = rng.random(2 * count) if is_continuous else (rng.random(2 * count) < action_rate).astype(int)
    observations = np.column_stack([steps, observation_noise * rng.normal(size=2 * count)])
    space = spaces.Box(0, 1, (), np.float64) if is_continuous else spaces.Discrete(2)
    rewards = actions + rng.normal(size=2 * count)
    return drl.Dataset.from_arrays(observations, actions, rewards, steps == 1, steps < 0, action_space=space)


@pytest.mark.parametrize(
    ("options", "method"),
    [({}, "resampling"), ({"observation_noise": 1}, "fitted"), ({"is_continuous": True}, "fitted")],
    ids=["tabular", "continuous_observations", "continuous_actions"],
)
def test_estimate_matches_the_normal_return(options, method):
    """Always taking action 1 returns `N(1.5, 1.25)` at discount 1/2."""
    estimate = drl.evaluate_offline(make_chain_dataset(**options), lambda _: 1, gamma=0.5, updates=250)
    std = 1.25**0.5
    assert (estimate.method, estimate.coverage) == (method, 1)
    assert_close([estimate.returns.mean(), estimate.returns.std()], [1.5, std], atol=0.15)
    assert_close(drl.CVaR(0.1)(estimate.returns), 1.5 - 1.755 * std, atol=0.3)
    low, high = estimate.get_interval(drl.Mean())
    assert 0.05 < high - low < 0.5
    assert_close((low + high) / 2, estimate.returns.mean())


def test_interval_has_the_width_of_the_standard_error():
    """The estimate is the sum of two means of about 500 rewards of variance 1."""
    low, high = drl.evaluate_offline(make_chain_dataset(), lambda _: 1).get_interval(drl.Mean())
    assert_close(high - low, 2 * 1.96 * (2 / 500) ** 0.5, atol=0, rtol=0.25)


def test_table_and_stochastic_policy():
    """The coin's first reward is 0 or 10, and its action 1 then pays -2 or 3."""
    dataset = drl.Agent("distrl/Coin-v0").collect_dataset(1500, epsilon=1)
    returns = drl.evaluate_offline(dataset, [[1, 0], [0.2, 0.8]]).returns
    zero_rate = np.mean(dataset.rewards[::2][dataset.actions[::2] == 0] == 0)
    expected = np.cumsum(np.outer([zero_rate, 1 - zero_rate], [0.4, 0.2, 0.4]))
    assert_close([returns.cdf(point) for point in (-2, 0, 3, 8, 10, 13)], expected, atol=0.03)


def test_table_may_have_states_and_actions_that_a_file_lacks():
    states, ends = np.tile([0.0, 1.0], 50)[:, None], np.arange(100) % 2 == 1
    dataset = drl.Dataset.from_arrays(states, np.arange(100) // 2 % 2, np.arange(100) // 2 % 2, ends, ends)
    assert_close(drl.evaluate_offline(dataset, np.eye(3)[[1, 1, 2]]).returns.mean(), 2)
    with pytest.raises(drl.CoverageError):
        drl.evaluate_offline(dataset, np.eye(3)[[1, 2, 2]])
    with pytest.raises(drl.UsageError, match="for states from 0.0 to 1.0"):
        drl.evaluate_offline(dataset, np.eye(3)[:1])


@pytest.mark.parametrize("noise", [0, 1], ids=["tabular", "continuous_observations"])
def test_policy_outside_the_data_gets_no_estimate(noise):
    with pytest.raises(drl.CoverageError, match="does not cover this policy: only 0.0%"):
        drl.evaluate_offline(make_chain_dataset(observation_noise=noise, action_rate=0), lambda _: 1)


def test_one_uncovered_step_of_many_gets_no_estimate():
    steps = np.tile(np.arange(30), 200)
    observations = np.column_stack([10 * (steps == 0), np.random.default_rng(0).normal(size=len(steps))])
    dataset = drl.Dataset.from_arrays(observations, (steps > 0).astype(int), steps, steps == 29, steps < 0)
    with pytest.raises(drl.CoverageError, match="episodes, at step 0"):
        drl.evaluate_offline(dataset, lambda _: 1, updates=1)


@torch.no_grad()
def test_static_cvar_agent_acts_on_the_stock_of_the_logged_rewards():
    agent = make_small_agent("distrl/Betting-v0", risk="static_cvar").learn(400)
    dataset = agent.collect_dataset(12, epsilon=0.5)
    rows = PolicyRows(dataset, agent, 1.0, np.random.default_rng(0))
    expected = []
    for episode in range(12):
        agent.reset()
        for step, reward in enumerate([None, *dataset.rewards[6 * episode : 6 * episode + 6]]):
            action = agent.act(dataset.observations[7 * episode + step], reward=reward)
            expected.append([action, float(agent._inference.actor.memory_state["stock"])])
    assert_close(
        np.column_stack([rows.columns["policy_action"], rows.columns[STOCK.name]]), expected, atol=1e-5
    )


def test_unusable_arguments_are_rejected():
    dataset = make_chain_dataset(count=20)
    with pytest.raises(drl.UsageError, match="an interval needs at least 10"):
        drl.evaluate_offline(dataset.select_episodes([0, 1]), lambda _: 1)
    with pytest.raises(drl.UsageError, match="gamma=2"):
        drl.evaluate_offline(dataset, lambda _: 1, gamma=2)
    endless = drl.Dataset.from_arrays(np.zeros((60, 1)), [0] * 60, np.ones(60), [0] * 60, [0, 0, 1] * 20)
    with pytest.raises(drl.UsageError, match="Pass a gamma below 1"):
        drl.evaluate_offline(endless, lambda _: 0)
    assert_close(drl.evaluate_offline(endless, lambda _: 0, gamma=0.5).returns.mean(), 2, atol=0.01)
