"""Gradient updates and target-network updates."""

from operator import itemgetter

import pytest
import torch
from torch import nn

import distrl_torch as drl
from distrl_torch.losses.priorities import compute_td_errors
from distrl_torch.specs import map_arrays
from distrl_torch.training.optimizer import Adam
from tests.support import CORE_HEADS, DEVICE, assert_close, get_weights, make_atoms, make_small_agent


@pytest.mark.parametrize("head", CORE_HEADS)
def test_batched_updates_match_sequential_updates(head):
    batched, sequential = (
        make_small_agent(head=head, target={"double": False}, optimizer={"average": 0}).learn(200)
        for _ in range(2)
    )
    batch = batched.trainer.replay.sample(48)[1]._replace(weight=torch.rand(48, device=DEVICE))
    initial_weights = get_weights(batched)
    losses = batched.trainer.updates.learner.update(batch)
    for rows in torch.arange(48, device=DEVICE).split(16):
        minibatch = map_arrays(itemgetter(rows), batch)
        assert_close(sequential.trainer.updates.learner.update(minibatch), losses[rows], atol=1e-3)
    assert_close(get_weights(batched), get_weights(sequential), atol=1e-4)
    assert not torch.equal(get_weights(batched), initial_weights)


def test_transitions_of_weight_0_do_not_affect_the_update():
    agents = [make_small_agent(device="cpu").learn(200) for _ in range(3)]
    batch = agents[0].trainer.replay.sample(16)[1]._replace(weight=torch.arange(16.0).clamp_max(1))
    for agent, changed_rows in zip(agents, ([], [0], [1]), strict=True):
        reward = batch.reward.clone()
        reward[changed_rows] -= 100
        agent.trainer.updates.learner.update(batch._replace(reward=reward))
    reference, unweighted_change, weighted_change = map(get_weights, agents)
    assert torch.equal(unweighted_change, reference)
    assert not torch.equal(weighted_change, reference)


def test_target_copy_includes_encoder_buffers():
    agent = make_small_agent(encoder=lambda shape: nn.Sequential(nn.Linear(*shape, 8), nn.BatchNorm1d(8)))
    online, target = agent.learn(200).state.critic, agent.state.target_critic
    assert not torch.equal(target.encoder[0][1].running_mean, online.encoder[0][1].running_mean)
    agent.trainer.updates.learner.update_targets()
    for name, tensor in online.state_dict().items():
        assert torch.equal(target.state_dict()[name], tensor)


def test_polyak_update_moves_target_by_blend_fraction():
    agent = make_small_agent(target={"blend": 0.25}).learn(200)
    online, target = (critic.head.output.weight for critic in (agent.state.critic, agent.state.target_critic))
    previous_target = target.clone()
    agent.trainer.updates.update()
    assert_close(target, 0.75 * previous_target + 0.25 * online)


@pytest.mark.parametrize(("max_norm", "weight_decay"), [(0.5, 0), (1e6, 0), (None, 0), (0.5, 0.3)])
def test_adam_matches_torch_on_channels_last_weights(max_norm, weight_decay):
    layer, reference_layer = (nn.Conv2d(3, 4, 2) for _ in range(2))
    reference_layer.load_state_dict(layer.state_dict())
    adam = Adam(list(layer.to(memory_format=torch.channels_last).parameters()), 1e-3, max_norm, weight_decay)
    adam.learning_rate.fill_(0.01)
    reference_adam = torch.optim.AdamW(
        reference_layer.parameters(), 0.01, eps=1e-3, weight_decay=weight_decay
    )
    weights = torch.tensor([1.0, 0.25])
    for images in torch.randn(5, 2, 3, 4, 4):
        norm = adam.minimize(layer(images).square().sum((1, 2, 3)) @ weights)
        reference_adam.zero_grad()
        (reference_layer(images).square().sum((1, 2, 3)) @ weights).backward()
        assert_close(norm, nn.utils.clip_grad_norm_(reference_layer.parameters(), max_norm or 1e9), rtol=1e-5)
        reference_adam.step()
    assert_close(layer.weight, reference_layer.weight)


def test_weight_decay_shrinks_weights_without_a_gradient():
    agent = make_small_agent(optimizer={"weight_decay": 2.0})
    weight, optimizer = agent.state.critic.head.output.weight, agent.state.optimizer
    expected = 0.8 * weight.detach()
    optimizer.learning_rate.fill_(0.1)
    optimizer.minimize(0 * weight.sum())
    assert_close(weight, expected)


def test_td_error_priority_is_the_mean_pairwise_distance():
    settings = {"replay.priority": 1, "replay.priority_source": "td_error", "replay.final_correction": 0.2}
    settings |= {"network.rescale": False, "network.anchor_mean": False, "n_step": 1, "gamma": 0}
    agent = make_small_agent(head=drl.Quantiles(4, spacing="even"), **settings)
    agent.state.counters.horizon = 160
    replay = agent.learn(200).trainer.replay
    assert_close(replay.sampler.correction, 0.2)
    batch = replay.sample(16)[1]
    quantiles = agent.state.critic(batch.observation)[range(16), batch.action]
    assert_close(
        agent.trainer.updates.learner.update(batch), (quantiles - batch.reward).abs().mean(1), atol=1e-5
    )
    predicted, target = make_atoms([[0, 4]], [[0.25, 0.75]]), make_atoms([[1, 6]], [[0.5, 0.5]])
    assert_close(compute_td_errors(None, predicted, target), [0.25 * 3.5 + 0.75 * 2.5])
