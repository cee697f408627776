"""Agents with a Box action space, from the outside."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.envs.box_actions import BoxActionSpec
from distrl_torch.tasks.hedging import DeltaBandHedge
from tests.support import (
    SMALL_OVERRIDES,
    SMALL_SETTINGS,
    NoiseEnv,
    assert_close,
    assert_learn_updates_every_parameter,
    call_distrl,
    get_weights,
    make_box_env,
    make_small_agent,
)

VECTOR = spaces.Box(-1, 1, (3,))
FAST = {"network.hidden": 32, "actor.hidden": 16, "batch_size": 64, "warmup_steps": 1500, "update_every": 4}
ACTION_SPACES = {
    "asymmetric": spaces.Box(np.float32([-1, 2, 5]), np.float32([3, 2.5, 5])),
    "matrix-float64": spaces.Box(0.1, 1e9 + 0.1, (2, 3), np.float64),
    "scalar": spaces.Box(-3, -1, ()),
    "integer": spaces.Box(0, 9, (2,), np.int64),
}


@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
def test_actions_are_in_the_space_and_round_trip(space):
    """`NoiseEnv` asserts that each action of training is in the space."""
    agent = make_small_agent(lambda: NoiseEnv(VECTOR, space)).learn(72)
    observations = np.zeros((4, 3), np.float32)
    action, actions = agent.act(observations[0]), agent.act(observations)
    assert space.contains(action)
    assert (action.dtype, actions.shape) == (space.dtype, (4, *space.shape))
    assert agent.returns(observations[0], action).mean().shape == ()
    assert agent.returns(observations, actions).mean().shape == (4,)

    spec = BoxActionSpec.from_space(space)
    assert np.array_equal(
        spec.decode_actions(np.outer([-1, 1], np.ones(len(spec.low)))), [space.low, space.high]
    )
    samples = np.array([space.sample() for _ in range(20)])
    assert_close(
        spec.decode_actions(spec.encode_actions(samples, 20)), samples, atol=1e-6 * np.max(abs(space.high))
    )


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (spaces.Box(-np.inf, 1, (2,)), {}, "is unbounded. Give `low` and `high`"),
        (spaces.Box(-3.4e38, 3.4e38, (2,)), {}, "is unbounded"),
        (VECTOR, {"algorithm": "dqn"}, "algorithm=dqn.* does not apply to a Box"),
        (VECTOR, {"preset": "c51"}, "algorithm=dqn, which is given or set by the preset"),
        (spaces.Discrete(2), {"preset": "tqc"}, "does not apply to discrete actions"),
        (spaces.Discrete(2), {"explore.noise": 0.1}, "explore.noise does not apply"),
        (VECTOR, {"network.dueling": True}, "network.dueling does not apply"),
        (VECTOR, {"preset": "tqc", "actor.temperature": 0}, "target.entropy needs a stochastic actor"),
        (VECTOR, {"cem.elites": 99}, r"cem.elites \(99\) must not exceed"),
    ],
)
def test_unusable_spaces_and_settings_are_rejected(space, settings, message):
    with pytest.raises(drl.UsageError, match=message):
        make_small_agent(lambda: NoiseEnv(VECTOR, space), **settings)


def test_returns_rejects_an_invalid_action_and_defaults_to_the_policy():
    agent, observation = make_small_agent(make_box_env).learn(80), np.ones(3, np.float32)
    own = agent.returns(observation).mean()
    assert_close(agent.returns(observation, agent.act(observation)).mean(), own, atol=1e-4)
    assert agent.returns(observation, [3, 2]).mean() != own
    with pytest.raises(drl.UsageError, match="outside the action space"):
        agent.returns(observation, [4, 2])
    with pytest.raises(drl.UsageError, match=r"Expected 1 action\(s\) of shape \(2,\)"):
        agent.returns(observation, [1, 2, 3])
    with pytest.raises(drl.UsageError, match="An actor is trained for one per-step risk measure"):
        agent.with_risk(drl.CVaR(0.1))


def test_returns_selects_a_discrete_action():
    agent, observations = make_small_agent(), np.ones((2, 4), np.float32)
    assert_close(
        agent.returns(observations, [1, 0]).mean(), agent.returns(observations).mean()[[0, 1], [1, 0]]
    )


@pytest.mark.parametrize("head", ["expectile", "moment", "fqf", "mmd", "mean"])
def test_every_parameter_is_trained(head):
    assert_learn_updates_every_parameter(make_small_agent(make_box_env, head), 80)


@pytest.mark.parametrize(
    ("algorithm", "task", "alpha"), [("actor_critic", "Portfolio", 0.2), ("cem", "Newsvendor", 0.5)]
)
def test_risk_averse_action_matches_the_closed_form(algorithm, task, alpha):
    """The risk-neutral action is 0.8 in both tasks."""
    env = f"distrl/{task}-v0"
    agent = drl.Agent(
        env, drl.Quantiles(32), risk=drl.CVaR(alpha), algorithm=algorithm, **FAST | {"optimizer.lr": 3e-3}
    )
    assert_close(agent.learn(4000).act(0), [gymnasium.make(env).unwrapped.get_best_action(alpha)], atol=0.1)


@pytest.mark.parametrize(("task", "alpha"), [("Portfolio", 0.2), ("Newsvendor", 0.5), ("Newsvendor", 1.0)])
def test_closed_form_matches_a_grid_search(task, alpha):
    env, actions = gymnasium.make(f"distrl/{task}-v0").unwrapped, np.linspace(0, 1, 26)

    def estimate_cvar(action):
        noise = torch.linspace(0, 1, 2002)[1:-1]
        return np.sort(env.compute_rewards(torch.full_like(noise, action), noise).numpy())[
            : int(2000 * alpha)
        ].mean()

    assert abs(max(actions, key=estimate_cvar) - env.get_best_action(alpha)) < 0.05


class ConstantRewardEnv(NoiseEnv):
    """Two steps of reward 1, whatever the action."""

    def __init__(self):
        super().__init__(spaces.Discrete(3), VECTOR)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 1.0, self.time == 2, False, {}


def test_predictions_have_no_entropy_bonus():
    settings = {
        "optimizer.lr": 3e-3,
        "target.blend": 0.2,
        "actor": {"hidden": 8, "temperature": 2},
        "gamma": 1,
    }
    agent = make_small_agent(
        ConstantRewardEnv, preset="tqc", **settings, prediction={"lr": 2e-2, "batch_size": 16}
    )
    agent.learn(700)
    observation = {"frames": torch.zeros(1, 1, 1, device=agent.device)}
    assert agent.critic.predict(observation, agent.policy.select_action(observation)).mean() > 2.5
    assert_close(agent.returns(0).mean(), 2, atol=0.15)


def test_fixed_policy_is_evaluated_despite_exploration():
    """`Portfolio` at 0.5 has mean 0.6875 and standard deviation 0.5."""
    agent = drl.Agent("distrl/Portfolio-v0", policy=lambda _: [0.5], **FAST | {"warmup_steps": 200}).learn(
        2000
    )
    assert_close([float(agent.returns(0).mean()), float(agent.returns(0).std())], [0.6875, 0.5], atol=0.08)


@pytest.mark.parametrize(("task", "action", "amount"), [("Hedging", 3, 60), ("Trading", 13, 0.6)])
def test_continuous_tasks_match_the_discrete_ones(task, action, amount):
    discrete, continuous = (gymnasium.make(f"distrl/{task}{suffix}-v0") for suffix in ("", "Continuous"))
    discrete.reset(seed=0), continuous.reset(seed=0)
    for _ in range(10):
        assert_close(continuous.step(np.float32([amount]))[1], discrete.step(action)[1], atol=1e-5)


def test_delta_band_hedge_trades_to_the_exact_delta():
    policy = DeltaBandHedge(is_continuous=True)
    assert_close(
        [policy({"delta": [0.53], "position": [shares]}) for shares in (37, 39)], [[53], [39]], atol=1e-5
    )


@pytest.mark.parametrize(
    "settings", [{"risk": "static_cvar"}, {"preset": "tqc", "actor.hidden": 8}], ids=["static_cvar", "tqc"]
)
def test_resume_matches_uninterrupted_run(settings, tmp_path):
    settings = SMALL_SETTINGS | settings | {"eval.episodes": 0, "prediction.updates": 0}
    whole = drl.train("Pendulum-v1", steps=104, run_dir=tmp_path / "whole", **settings)
    drl.train("Pendulum-v1", steps=84, run_dir=tmp_path / "split", **settings)
    split = drl.train(run_dir=tmp_path / "split", steps=104)
    assert torch.equal(get_weights(drl.load(whole)), get_weights(drl.load(split)))


@pytest.mark.parametrize("algorithm", ["actor_critic", "cem"])
def test_commands_train_evaluate_record_and_export(algorithm, tmp_path):
    run, overrides = tmp_path / "run", ["env=trading_continuous", "risk=cvar", f"algorithm={algorithm}"]
    call_distrl("train", *overrides, *SMALL_OVERRIDES, "steps=96", "eval.episodes=2", f"run_dir={run}")
    assert "CVaR" in call_distrl("eval", run, "--episodes", 4)
    call_distrl("export", run)
    observations = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    agent = drl.load(run, device="cpu")
    action, mean = onnxruntime.InferenceSession(run / "policy.onnx").run(
        ["action", "mean"], {"obs": observations}
    )
    assert action.dtype == np.float32
    assert_close(action, agent.act(observations), atol=1e-4)
    assert_close(mean, agent.returns(observations).mean(), atol=1e-3)
    if algorithm == "cem":
        assert "3 steps" in call_distrl("play", run, "--steps", 3)


def test_default_targets_have_an_entropy_bonus_only_for_a_risk_neutral_stochastic_actor():
    cases = {}, {"risk": "cvar"}, {"actor.temperature": 0}, {"algorithm": "cem"}
    flags = [make_small_agent(make_box_env, **case).settings.target.entropy for case in cases]
    assert flags == [True, False, False, False]
