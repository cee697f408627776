"""What an agent learns, compared with exact solutions."""

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.tabular import MDP
from distrl_torch.tasks import finite
from tests.support import CORE_HEADS, ScriptedEnv, assert_close, make_small_agent

FAST_SETTINGS = {
    "warmup_steps": 200,
    "update_every": 8,
    "target.every": 64,
    "n_step": 2,
    "batch_size": 64,
    "network.hidden": 32,
}
NO_PREDICTOR = {"prediction.updates": 0}
"""For tests of the actions alone."""
LINEAR_DECAY = {"decay_steps": None}
"""Anneals the learning rate within a test's few updates."""


def train_agent(env, head=None, steps=6000, **settings):
    agent = drl.Agent(env, head, **FAST_SETTINGS | settings)
    agent.state.counters.horizon = steps
    return agent.learn(steps)


@pytest.mark.parametrize(
    ("head", "scale", "shift"),
    [("categorical", 1e-6, 0), ("quantile", 1e6, 0), ("expectile", 1, -100), (drl.Moments(2), 1e9, 0)],
)
def test_learned_distribution_is_accurate_at_any_reward_scale(head, scale, shift):
    mdp = MDP.from_table([[[(0.5, 0, shift, False), (0.5, 0, shift + scale, False)]]], 0.5)
    agent = train_agent(mdp.env, head, 10_000, gamma=0.5, optimizer=LINEAR_DECAY)
    returns = agent.returns(0).affine(-2 * shift / scale, 1 / scale)
    assert_close([returns.mean(), returns.std()], [[1], [3**-0.5]], atol=0.05)
    assert_close(drl.CVaR(0.25)(returns), [0.25], atol=0.08)


@pytest.mark.parametrize("head", CORE_HEADS)
@pytest.mark.parametrize("scale", [1e-5, 1e5])
def test_rewards_that_start_after_warmup_are_learned(head, scale):
    class LateRewardEnv(ScriptedEnv):
        def step(self, action):
            return (
                self.observe(),
                scale * (self.episodes > 150) * self.np_random.choice([1, 3]),
                True,
                False,
                {},
            )

        def observe(self):
            return np.zeros(1)

    step_count = 7200 if head == "quantile" else 4400  # quantiles cross the gap between the modes slowly
    returns = train_agent(
        LateRewardEnv, head, step_count, replay={"capacity": 3000}, explore={"epsilon": 1}
    ).returns([0])
    assert_close(torch.stack([returns.mean(), returns.std()]) / scale, [[2, 2], [1, 1]], atol=0.12)


def test_fixed_policy_evaluation_matches_exact_moments_and_is_calibrated():
    mdp, policy = finite.betting(1.0, rounds=3), np.tile([0.5, 0.5, 0], (3, 1))
    agent = train_agent(mdp.env, "expectile", 10_000, gamma=1, policy=policy, explore={"epsilon": 1})
    mean, variance = drl.tabular.moments(mdp, policy, central=True)[0].T
    assert_close(agent.returns(0).mean(), mean, atol=0.15)
    assert_close(agent.returns(0).std(), variance.sqrt(), atol=0.1)
    assert {agent.act(0) for _ in range(50)} == {0, 1}
    assert_close(agent.calibrate(2000).coverage[0.8], 0.8, atol=0.05)


def collect_distinct_returns(agent, env, episodes):
    """Call `act` as a user's own loop does."""
    returns = np.zeros(episodes)
    for episode in range(episodes):
        (obs, _), reward, terminated = env.reset(seed=episode), 0.0, False
        agent.reset()
        while not terminated:
            obs, reward, terminated, _, _ = env.step(agent.act(obs, reward=reward))
            returns[episode] += reward
    return set(returns)


@pytest.mark.parametrize("head", CORE_HEADS[:3])
def test_static_cvar_takes_risky_action_only_after_low_reward(head, tmp_path):
    agent = drl.Agent("distrl/Coin-v0", head, gamma=1, risk=drl.StaticCVaR(0.75), **NO_PREDICTOR)
    agent.learn(10_000).save(tmp_path / "agent.pt")
    agent = drl.load(tmp_path / "agent.pt")
    assert collect_distinct_returns(agent, gymnasium.make("distrl/Coin-v0"), 200) == {-2, 3, 10}  # CVaR 11/3
    assert set(agent.evaluate(200).returns) == {-2, 3, 10}
    assert set(agent.with_risk(drl.StaticCVaR(0.1)).evaluate(200).returns) <= {0, 8, 10, 13}
    with pytest.raises(drl.UsageError, match="reward=r"):
        agent.act(1)


def test_static_cvar_values_match_dynamic_programming_with_discounting():
    """The risky action is optimal where `(stock - reward) / gamma > 2`, so the values depend on `gamma`."""
    first_step = [(1, 1, 1, False)]
    table = [[first_step, first_step], [[(1, 1, 0, True)], [(0.5, 1, -2, True), (0.5, 1, 6, True)]]]
    mdp, alpha = MDP.from_table(table, 0.5), 0.9
    exact = drl.tabular.static_cvar(mdp, alpha, points=17, bounds=(-2, 6))
    agent = train_agent(
        mdp.env, "expectile", 16_000, gamma=0.5, risk=drl.StaticCVaR(alpha), explore={"epsilon": 1}
    )
    stock = exact.grid.float().to(agent.device)
    for state in (0, 1):
        frames = torch.full((len(stock), 1, 1), float(state), device=agent.device)
        returns = agent.critic.predict({"frames": frames, "stock": stock})
        assert_close(returns.shortfall(stock[:, None]).T, exact.shortfalls[state], atol=0.15)
    assert_close(drl.CVaR(alpha)(agent.returns(0)).max(), exact.cvar, atol=0.15)


def test_per_step_cvar_never_takes_risky_action():
    agent = train_agent("distrl/Coin-v0", gamma=1, risk=drl.CVaR(0.75), **NO_PREDICTOR)
    assert set(agent.evaluate(200).returns) == {0, 10}  # CVaR 10/3


def test_static_cvar_uses_one_stock_for_all_start_states():
    """With a separate stock for each initial state, the risky action would never be optimal."""
    table = [[[(1, 0, base, True)], [(0.5, 0, base - 2, True), (0.5, 0, base + 3, True)]] for base in (0, 10)]
    agent = train_agent(
        MDP.from_table(table, 1, start=[0.5, 0.5]).env, gamma=1, risk=drl.StaticCVaR(0.75), **NO_PREDICTOR
    )
    assert set(agent.evaluate(200).returns) == {-2, 3, 10}


def test_default_agent_learns_cartpole_on_cpu():
    agent = drl.Agent("CartPole-v1", device="cpu", **NO_PREDICTOR).learn(30_000)
    assert agent.evaluate(16).returns.mean() > 150  # a random policy scores 22


def test_prediction_is_unchanged_by_later_training():
    agent = make_small_agent()
    prediction, expected = agent.returns(np.ones(4)), agent.returns(np.ones(4)).quantile(0.5)
    agent.learn(200)
    assert torch.equal(prediction.quantile(0.5), expected)


def test_exploration_does_not_bias_returns_of_image_observations():
    class CorridorEnv(ScriptedEnv):
        """Four steps whose reward is the action. The optimal return is 4, and a random policy's is 2."""

        observation_space = gymnasium.spaces.Box(0, 1, (5, 5, 1))

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, action, *rest

        def observe(self):
            return np.diag(np.arange(5) == self.time)[..., None].astype(np.float32)

    settings = {"gamma": 1, "update_every": 4, "target.every": 100, "explore.epsilon": 1.0}
    agent = make_small_agent(lambda: CorridorEnv([0] * 4, terminated=True), **settings).learn(3000)
    assert abs(agent.returns(CorridorEnv().reset()[0]).mean()[1] - 4) < 0.3
