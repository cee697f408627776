"""The predictor's scale for each state, and its sampling of rare rewards."""

import pytest
import torch

import distrl_torch as drl
from distrl_torch.networks.predictor import copy_as_predictor, reset_inactive_units
from distrl_torch.sketches.anchored import Anchored
from distrl_torch.sketches.scaled import GAIN_SLOPE, Scaled
from distrl_torch.tabular import MDP
from distrl_torch.training.prediction import sample_by_reward
from tests.support import assert_close, make_atoms, make_small_agent


def test_gain_scales_spread_about_mean_and_has_zero_gradient_at_target_variance():
    sketch, target = Scaled(Anchored(drl.Quantiles(2))), make_atoms([6.0, 8.0], [0.5, 0.5])
    gradients = []
    for gain in (0.25, 0.5, 1.5):
        output = torch.tensor(gain / 2).logit() / GAIN_SLOPE
        outputs = torch.tensor([-2, 2, 7, output], dtype=torch.float64, requires_grad=True)
        atoms = sketch.impute(sketch.decode(outputs.detach())).atoms()
        assert_close(atoms.values, [7 - 2 * gain, 7 + 2 * gain], atol=1e-5)
        (gradient,) = torch.autograd.grad(sketch.loss(outputs, target), outputs)
        gradients.append(gradient[-1] / (GAIN_SLOPE * (1 - gain / 2)))  # with respect to the log gain
    assert_close(torch.stack(gradients), [1 - 4, 0, 1 - 1 / 9], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "categorical", "network.dueling": True},
        {"head": "moment", "network.noisy": True},
        {"head": "expectile", "env": "Pendulum-v1"},
        {"head": "iqn"},
    ],
    ids=str,
)
def test_copy_with_reset_units_predicts_as_critic(settings):
    agent = make_small_agent(device="cpu", **settings)
    critic, observation = agent.critic, {"frames": torch.randn(5, 1, 3 if "env" in settings else 4)}
    for module in critic.head.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.bias[::2] = -100
    predictor, action = (
        copy_as_predictor(critic),
        agent.policy.select_action(observation | {"action_mask": torch.ones(5, 2).bool()}),
    )
    reset_inactive_units(predictor, observation)
    assert all(parameter.min() > -100 for parameter in predictor.parameters()) != (settings["head"] == "iqn")
    expected, actual = (network.predict(observation, action) for network in (critic, predictor))
    assert_close(actual.atoms().values.expand_as(expected.atoms().values), expected.atoms().values, atol=1e-4)
    assert_close(actual.mean(), expected.mean(), atol=1e-5)


def test_each_weighted_batch_has_rare_reward_at_its_true_frequency():
    rewards = torch.ones(10_000).index_fill(0, torch.tensor([77]), -30_000)
    indices, weights = sample_by_reward(rewards, 20, 256)
    assert_close((rewards[indices] * weights).mean(1), -2.0001, atol=0.06)
    assert_close(sample_by_reward(torch.ones(9), 2, 4)[1], 1)


def fit_predictor(table, steps, **settings):
    """The predictor takes its default number of updates, after a short run."""
    settings |= {
        "prediction.updates": 1000,
        "prediction.batch_size": 64,
        "network.hidden": 64,
        "replay.capacity": 20_000,
    }
    agent = make_small_agent(
        MDP.from_table(table, 1.0, start=[1 / len(table)] * len(table)).env, **settings
    ).learn(steps)
    agent.update_predictor(update_ratio=1000)
    return agent


def test_small_returns_are_right_beside_ones_ten_thousand_times_as_large():
    table = [
        [[(0.5, 0, scale * (action / 2 + sign), True) for sign in (-1, 1)] for action in (0, 1)]
        for scale in (1, 1e4)
    ]
    agent = fit_predictor(table, 2000, update_every=8)
    for state, scale in enumerate((1, 1e4)):
        assert_close(agent.returns(state).mean() / scale, [0, 0.5], atol=0.25)
        assert_close(agent.returns(state).std() / scale, [1, 1], atol=0.5)


def test_rare_loss_counts_in_mean_and_spread_of_fixed_policy():
    table = [[[(0.998, 0, 1, True), (0.002, 0, -3000, True)], [(1.0, 0, 0, True)]]]
    agent = fit_predictor(table, 8000, update_every=64, policy=[[0.5, 0.5]])
    columns = agent.trainer.replay.storage.columns
    observed = columns["reward"][~columns["first"] & (columns["action"] == 0)].cpu()
    assert observed.min() == -3000
    assert_close(agent.returns(0).mean(), [observed.mean(), 0], atol=0.3)
    assert_close(agent.returns(0).std(), [observed.std(), 0], atol=0.1, rtol=0.15)
