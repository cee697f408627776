"""Target rules against hand arithmetic."""

import math

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.distributions import ReturnNormalizer
from distrl_torch.factory.learner import build_target_rule
from distrl_torch.losses import BootstrapTarget
from distrl_torch.memory import StockMemory
from distrl_torch.policies import FixedPolicy, GreedyPolicy
from distrl_torch.specs import Batch
from tests.support import ScriptedEnv, assert_close, make_small_agent


class TableCritic:
    """`table` maps an observation to the quantiles of each action."""

    def __init__(self, table):
        self.table, self.normalizer = table, ReturnNormalizer()
        self.sketch = drl.Quantiles(len(next(iter(table.values()))[0]))

    def __call__(self, observation):
        rows = [self.table[int(frame)] for frame in observation["frames"].flatten()]
        return torch.tensor(rows, dtype=torch.float32)

    def compute_outputs(self, encoding, action):
        return encoding[range(len(action)), action]

    def to_distribution(self, outputs):
        return self.sketch.impute(outputs)

    def predict(self, observation):
        return self.to_distribution(self(observation))

    def predict_means(self, observation):
        return self.predict(observation).mean()


def make_batch(rewards, discounts, mask, next_actions=()):
    """One transition from observation 0, by action 0, through observations 1, 2, ..."""
    masks = torch.tensor([[mask] * len(rewards)]).bool()
    return Batch(
        observation={"frames": torch.zeros(1, 1), "action_mask": masks[:, 0]},
        action=torch.zeros(1).long(),
        reward=torch.tensor([rewards]),
        discount=torch.tensor([discounts]),
        next_observation={"frames": torch.arange(1, len(rewards) + 1)[None, :, None], "action_mask": masks},
        next_action=torch.tensor([next_actions]),
        weight=torch.ones(1),
    )


def compute_target(critic, batch, policy=None):
    return BootstrapTarget(critic, policy or GreedyPolicy(critic, drl.Mean()))(batch).atoms().values[0]


@pytest.mark.parametrize(("risk", "expected"), [(drl.Mean(), [0, 10]), (drl.CVaR(0.5), [4, 4])])
def test_risk_measure_selects_one_next_distribution(risk, expected):
    critic = TableCritic({1: [[0, 10], [4, 4]]})
    assert_close(
        compute_target(critic, make_batch([0.0], [1.0], [1, 1]), GreedyPolicy(critic, risk)), expected
    )


@pytest.mark.parametrize(("double", "expected"), [(True, 1), (False, 9)])
def test_double_q_selects_with_online_critic_and_evaluates_with_target(double, expected):
    agent = make_small_agent(target={"double": double})
    agent.state.critic, agent.state.target_critic = TableCritic({1: [[5], [2]]}), TableCritic({1: [[1], [9]]})
    target_rule = build_target_rule(agent.config, agent.state)
    assert_close(target_rule(make_batch([0.0], [1.0], [1, 1])).atoms().values, [[expected]])


def test_target_ignores_masked_actions():
    critic = TableCritic({1: [[1], [100], [3]]})
    assert_close(compute_target(critic, make_batch([0.0], [0.5], [1, 0, 1])), [1.5])
    assert_close(compute_target(critic, make_batch([2.0], [0.0], [0, 0, 0])), [2])


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("next_actions", "expected"),
    [([1, 1], 3 + 30 / 8), ([1, 0], 2 + 20 / 4), ([0, 1], 1 + 10 / 2), ([1, -1], 2 + 20 / 4)],
)
def test_trace_is_cut_at_first_nongreedy_action(double, next_actions, expected):
    critic = TableCritic({k: [[0], [10 * k]] for k in (1, 2, 3)})
    policy = GreedyPolicy(TableCritic(critic.table) if double else critic, drl.Mean())
    batch = make_batch([1.0, 2.0, 3.0], [0.5, 0.25, 0.125], [1, 1], next_actions)
    assert_close(compute_target(critic, batch, policy), [expected])


@pytest.mark.parametrize(
    ("next_actions", "expected"), [([0, 0], 3 + 3 / 8), ([0, 1], 2 + 2 / 4), ([-1, 0], 1 + 1 / 2)]
)
def test_fixed_policy_target_bootstraps_from_the_policy_action(next_actions, expected):
    critic = TableCritic({k: [[k], [100]] for k in (1, 2, 3)})
    batch = make_batch([1.0, 2.0, 3.0], [0.5, 0.25, 0.125], [1, 1], next_actions)
    batch.next_observation["policy_action"] = torch.zeros(1, 3).long()
    assert_close(compute_target(critic, batch, FixedPolicy(None, None)), [expected])


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"), [(False, True, 4), (True, False, 2), (True, True, 2)]
)
def test_only_truncation_bootstraps(terminated, truncated, expected):
    settings = {"gamma": 0.5, "n_step": 3, "num_envs": 1, "cut_traces": False, "device": "cpu"}
    agent = make_small_agent(lambda: ScriptedEnv((1, 2), terminated, truncated), **settings)
    replay = agent.learn(6).trainer.replay
    replay.publish()
    indices, weights = replay.sampler.sample(200)
    indices = indices[weights > 0].unique()
    assert_close(compute_target(TableCritic({12: [[8], [8]]}), replay.gather(indices[:1], None)), [expected])
    batch = replay.gather(indices, None)
    assert batch.observation["frames"].flatten().tolist() == [10, 11, 20, 21, 30]
    assert batch.next_observation["frames"].flatten().tolist() == [12, 12, 22, 22, 32]


@pytest.mark.parametrize(
    ("stock", "next_actions", "expected"),
    [
        (3.5, [0], [2 + 4 / 4, 2 + 4 / 4]),  # stocks 5 and 6: action 0 twice
        (4.25, [0], [2 + 0 / 4, 2 + 20 / 4]),  # stocks 6.5 and 9: action 0, then action 1
        (4.25, [1], [1 + 4 / 2, 1 + 4 / 2]),  # stock 6.5: action 0, so the trace is cut
        (5.5, [0], [1 + 0 / 2, 1 + 20 / 2]),  # stock 9: action 1, so the trace is cut
    ],
)
def test_static_cvar_target_selects_actions_at_the_discounted_stock(
    stock, next_actions, expected, monkeypatch
):
    """With rewards 1 and 2 and gamma 0.5, the next stocks are `(stock - 1) / 0.5` and `(stock - 2) / 0.25`.

    At stock `b`, action 0 has shortfall `b - 4` and action 1 has `b / 2`, so action 1 is better above 8.
    """
    critic, memory = TableCritic({k: [[4, 4], [0, 20]] for k in (1, 2)}), StockMemory(0.5, 0.5, 1)
    memory.set_return_range(0, 20)
    monkeypatch.setattr(torch, "rand_like", lambda tensor: torch.full_like(tensor, stock / 20))
    batch = memory.relabel_batch(make_batch([1.0, 2.0], [0.5, 0.25], [1, 1], next_actions))
    assert_close(compute_target(critic, batch, GreedyPolicy(critic, drl.StaticCVaR(0.5))), expected)


@pytest.mark.parametrize(("bonus_network", "bonus_table"), [("target", 0), ("online", 2)])
def test_munchausen_target_matches_the_paper(bonus_network, bonus_table):
    table = {0: [[0.0, 0.02], [0.05, 0.07]], 1: [[1.0, 1.1], [0.9, 1.26]], 2: [[0.1, 0.1], [0.0, 0.1]]}
    policy, next_policy = (np.exp(np.mean(table[state], 1) / 0.03) for state in (bonus_table, 1))
    policy, next_policy = policy / policy.sum(), next_policy / next_policy.sum()
    soft_values = sum(
        p * (np.array(z) - 0.03 * math.log(p)) for p, z in zip(next_policy, table[1], strict=True)
    )
    agent = make_small_agent(target={"munchausen": True, "bonus_network": bonus_network})
    agent.state.critic, agent.state.target_critic = TableCritic({0: table[2]}), TableCritic(table)
    actual = build_target_rule(agent.config, agent.state)(make_batch([1.0], [0.9], [1, 1])).atoms().values[0]
    assert_close(actual, 1 + 0.9 * max(0.03 * math.log(policy[0]), -1) + 0.9 * soft_values, atol=1e-5)
