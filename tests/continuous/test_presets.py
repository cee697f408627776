"""Each continuous preset's target and actor loss, against a slow version of its paper's equations."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from distrl_torch.config import defaults
from distrl_torch.specs import map_arrays
from tests.support import assert_close, make_box_env, make_small_agent

BATCH_SIZE = 6


def prepare_agent(preset, **settings):
    """A few large updates make the online and the target networks differ."""
    small = {"actor.hidden": 16, "optimizer.lr": 0.02, "batch_size": BATCH_SIZE, "device": "cpu"}
    agent = make_small_agent(make_box_env, preset=preset, **small | settings).learn(90)
    batch = agent.trainer.replay.sample(BATCH_SIZE)[1]
    assert 0 < batch.discount.count_nonzero() <= BATCH_SIZE
    return agent, batch, map_arrays(lambda array: array[:, 0], batch.next_observation)


def run_member(critic, member, observation, row, action):
    """One critic of the ensemble on one row, layer by layer."""
    inputs = torch.cat([critic(observation)[row], action])

    def activate(hidden):
        is_normalized = len(critic.activation) == 2
        return (
            (hidden - hidden.mean()) / (hidden.var(correction=0) + 1e-5).sqrt() if is_normalized else hidden
        ).relu()

    hidden = inputs
    for layer in (critic.input_layer, *critic.hidden):
        hidden = activate(hidden @ layer.weight[member] + layer.bias[member, 0])
    return hidden @ critic.head.weight[member] + critic.head.bias[member, 0]


def sample_policy(critic, observation):
    """With the noise that the code under test draws after the same seed."""
    mean, log_std = critic.actor(critic(observation)).double().chunk(2, -1)
    torch.manual_seed(1)
    action = (mean + log_std.clamp(-20, 2).exp() * torch.randn(mean.shape)).tanh()
    density = TransformedDistribution(Normal(mean, log_std.clamp(-20, 2).exp()), TanhTransform())
    torch.manual_seed(1)
    return action.float(), density.log_prob(action).sum(-1).float()


def compute_huber_loss(quantiles, samples, threshold):
    total = 0
    for index, quantile in enumerate(quantiles):
        errors, level = samples - quantile, (index + 0.5) / len(quantiles)
        huber = torch.where(
            errors.abs() <= threshold, errors**2 / 2, threshold * (errors.abs() - threshold / 2)
        )
        total = total + ((level - (errors < 0).float()).abs() * huber / threshold).mean()
    return total


def compute_losses(agent, index, batch):
    loss = agent.trainer.updates.learner.objectives[index].loss
    return loss(batch, loss.compute_targets(batch)).losses


@pytest.mark.parametrize("preset", ["tqc", "qr_sac"])
@torch.no_grad()
def test_soft_presets_match_their_papers(preset):
    """Kuznetsov et al. 2020, equations 10 to 15; Wurman et al. 2022, Methods."""
    with torch.enable_grad():
        agent, batch, following = prepare_agent(preset)
    online, target = agent.state.critic, agent.state.target_critic
    temperature = online.actor.log_temperature.exp()
    assert temperature != 1

    actions, log_densities = sample_policy(online, following)
    critic_losses = []
    for row in range(BATCH_SIZE):
        members = [run_member(target, member, following, row, actions[row]) for member in range(2)]
        atoms = torch.cat(members).sort().values[:46] if preset == "tqc" else min(members, key=torch.mean)
        samples = batch.reward[row] + batch.discount[row] * (atoms - temperature * log_densities[row])
        predictions = [
            run_member(online, member, batch.observation, row, batch.action[row]) for member in range(2)
        ]
        critic_losses.append(sum(compute_huber_loss(quantiles, samples, 1.0) for quantiles in predictions))
    assert_close(compute_losses(agent, 0, batch), torch.stack(critic_losses), rtol=1e-3)

    actions, log_densities = sample_policy(online, batch.observation)
    actor_losses = []
    for row in range(BATCH_SIZE):
        means = [
            run_member(online, member, batch.observation, row, actions[row]).mean() for member in range(2)
        ]
        value = sum(means) / 2 if preset == "tqc" else min(means)
        temperature_loss = -temperature.log() * (log_densities[row] - 2)
        actor_losses.append(temperature * log_densities[row] - value + temperature_loss)
    assert_close(compute_losses(agent, 1, batch), torch.stack(actor_losses), atol=1e-3)


@torch.no_grad()
def test_d4pg_matches_its_paper():
    """Barth-Maron et al. 2018, algorithm 1 and appendix A."""
    with torch.enable_grad():
        agent, batch, following = prepare_agent("d4pg", n_step=2)
    online, target, support = agent.state.critic, agent.state.target_critic, torch.linspace(-150, 150, 51)
    critic_losses, actor_losses = [], []
    for row in range(BATCH_SIZE):
        probs = run_member(target, 0, following, row, target.actor(target(following))[row].tanh()).softmax(0)
        atoms = (batch.reward[row] + batch.discount[row] * support).clamp(-150, 150)
        projected = torch.stack([(1 - (atoms - point).abs() / 6).clamp_min(0) @ probs for point in support])
        logits = run_member(online, 0, batch.observation, row, batch.action[row])
        critic_losses.append(-projected @ logits.log_softmax(0))
        action = online.actor(online(batch.observation))[row].tanh()
        actor_losses.append(-run_member(online, 0, batch.observation, row, action).softmax(0) @ support)
    assert_close(compute_losses(agent, 0, batch), torch.stack(critic_losses), rtol=1e-4)
    assert_close(compute_losses(agent, 1, batch), torch.stack(actor_losses), atol=1e-3)


@torch.no_grad()
def test_q2_opt_matches_its_paper():
    """Bodnar et al. 2020, section IV: CEM maximizes the risk score, and the lagged network evaluates."""
    with torch.enable_grad():
        agent, batch, following = prepare_agent("q2_opt", risk="cvar", **{"risk.alpha": 0.25})
    online, target, search = agent.state.critic, agent.state.target_critic, agent.policy
    losses = []
    for row in range(BATCH_SIZE):

        def score(action, row=row):
            quantiles = run_member(online, 0, following, row, action)
            return float(quantiles.sort().values[:25].mean() + 0.002 * quantiles.mean())

        elites = torch.stack(sorted(search.uniform.table.float(), key=score)[-6:])
        samples = (elites.mean(0) + elites.std(0, correction=0) * search.normal.table[1:].float()).clamp(
            -1, 1
        )
        best = max([elites[-1], *samples], key=score)
        assert_close(score(search.select_action(following)[row]), score(best), atol=1e-5)
        assert score(best) - min(map(score, search.uniform.table.float())) > 1e-3
        atoms = run_member(target, 0, following, row, best)
        quantiles = run_member(online, 0, batch.observation, row, batch.action[row])
        losses.append(compute_huber_loss(quantiles, batch.reward[row] + batch.discount[row] * atoms, 0.002))
    assert_close(compute_losses(agent, 0, batch), torch.stack(losses), rtol=2e-3)
    assert len(agent.trainer.updates.learner.objectives) == 1


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("tqc", {"head.size": 25, "target.truncation": 2 / 25, "optimizer.lr": 3e-4, "target.blend": 0.005}),
        ("qr_sac", {"head.size": 32, "head.huber": 1, "network.critics": 2, "batch_size": 256}),
        ("d4pg", {"head.size": 51, "n_step": 5, "optimizer.lr": 1e-4, "explore.noise": 0.3}),
        ("q2_opt", {"head.size": 100, "gamma": 0.9, "explore.epsilon": 0.2, "cem.samples": 64}),
    ],
)
def test_preset_has_the_values_of_its_source(preset, expected):
    actual = dict(defaults.flatten_config(defaults.compose_defaults(preset)))
    assert all(math.isclose(actual[key], value) for key, value in expected.items())
    assert preset != "d4pg" or np.isclose(actual["target.every"] / actual["update_every"], 100)
