"""The order and the counts of the training loop's events."""

import math
import signal
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import distrl_torch as drl
from distrl_torch.training.learner import Learner
from tests.support import ScriptedEnv, assert_close, get_weights, make_small_agent


@pytest.mark.parametrize("num_envs", [1, 8])
def test_update_and_target_copy_counts_follow_the_schedule(num_envs, monkeypatch):
    agent = make_small_agent(num_envs=num_envs, warmup_steps=0, update_every=4, target={"every": 501})
    trainer, calls = agent.trainer, []
    trainer.updates.update = lambda: calls.extend(["update"] * trainer.schedule.updates_per_call)
    trainer.collector.actor.policy.decide = lambda observation: {}  # for speed
    monkeypatch.setattr(Learner, "update_targets", lambda _: calls.append("copy"))
    agent.learn(10_000)
    assert (agent.steps, calls.count("update"), calls.count("copy")) == (10_000, 2500, 19)


@pytest.mark.parametrize(
    ("num_envs", "update_every", "updates_per_call"), [(8, 16, 1), (8, 3, 1), (12, 4, 3), (1, 0.125, 4)]
)
def test_due_updates_run_in_the_same_step(num_envs, update_every, updates_per_call):
    agent = make_small_agent(num_envs=num_envs, update_every=update_every, warmup_steps=96, n_step=1)
    agent.learn(120)
    assert agent.trainer.schedule.updates_per_call == updates_per_call
    assert agent.state.counters.updates == 24 // update_every


def test_epsilon_and_learning_rate_decay_linearly():
    schedules = {
        "explore": {"steps": 80, "epsilon": 0.2},
        "optimizer": {"lr": 0.01, "final_lr_ratio": 0.5, "decay_steps": None},
    }
    agent = make_small_agent(num_envs=8, update_every=8, warmup_steps=64, **schedules)
    agent.state.counters.horizon = 192
    epsilons = [float(agent.learn(steps).trainer.epsilon) for steps in (56, 8, 40)]
    assert_close(agent.state.optimizer.learning_rate, 0.0075)  # the last step began at 96 of 192
    epsilons += [float(agent.learn(steps).trainer.epsilon) for steps in (40, 80)]
    assert_close(epsilons, [1, 1, 0.6, 0.2, 0.2])
    assert_close(agent.state.optimizer.learning_rate, 0.005)


def test_actor_weights_are_one_vector_step_old():
    agent = make_small_agent(num_envs=8, update_every=8, device="cpu").learn(80)
    actor_weights, critic_weights = [], [parameters_to_vector(agent.critic.parameters())]
    acting_critic = agent.trainer.collector.actor.policy.policy.critic
    acting_critic.encoder.register_forward_pre_hook(
        lambda *_: actor_weights.append(parameters_to_vector(acting_critic.parameters()))
    )
    for _ in range(5):
        critic_weights.append(parameters_to_vector(agent.learn(8).critic.parameters()))
    for used, (before_step, after_step) in zip(actor_weights, pairwise(critic_weights), strict=True):
        assert torch.equal(used, before_step)
        assert not torch.equal(used, after_step)


def test_actor_receives_refitted_statistics_and_initial_stock():
    agent = make_small_agent(risk="static_cvar", num_envs=8, update_every=8).learn(160)
    expected = {name: buffer.clone() for name, buffer in agent.state.memory.named_buffers()}
    observation_mean = agent.critic.preprocessor.mean.clone()
    actor = agent.learn(8).trainer.collector.actor
    assert observation_mean.any()
    assert torch.equal(actor.policy.policy.critic.preprocessor.mean, observation_mean)
    for name, buffer in actor.memory.named_buffers():
        assert buffer.all()
        assert torch.equal(buffer, expected[name])


def test_episode_seeds_differ_across_runs_and_evaluations():
    seeds = []

    class SeedRecordingEnv(ScriptedEnv):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    for seed in (0, 1):
        agent = make_small_agent(SeedRecordingEnv, seed=seed, num_envs=4)
        assert seeds.pop() == 0  # the check of the environment's API
        agent.learn(4).evaluate(4, seed)
    assert len(seeds) == len(set(seeds)) == 24


def test_run_is_independent_of_calls_between_steps():
    settings = {"head": "iqn", "network.noisy": True, "replay.priority": 0.5}
    reference = make_small_agent(**settings).learn(480)
    interleaved, other_seed = make_small_agent(**settings), make_small_agent(**settings, seed=1)
    global_rng_state = torch.get_rng_state()
    for _ in range(4):
        interleaved.learn(120).evaluate(2)
        interleaved.act(np.zeros(4))
        interleaved.close()
        other_seed.learn(120)
    assert torch.equal(global_rng_state, torch.get_rng_state())
    assert torch.equal(get_weights(reference), get_weights(interleaved))
    assert not torch.equal(get_weights(reference), get_weights(other_seed))


def test_sigint_during_replay_write_leaves_agent_resumable():
    reference, interrupted = (
        make_small_agent(device="cpu", capture=False).learn(steps) for steps in (400, 200)
    )
    replay = interrupted.trainer.replay

    def interrupt_and_add(*arguments):
        del replay.add
        signal.raise_signal(signal.SIGINT)
        replay.add(*arguments)

    replay.add = interrupt_and_add
    with pytest.raises(KeyboardInterrupt):
        interrupted.learn(100)
    assert torch.equal(get_weights(interrupted.learn(400 - interrupted.steps)), get_weights(reference))


def test_nan_loss_stops_training_and_is_never_saved(tmp_path):
    agent, path = make_small_agent().learn(200), tmp_path / "agent.pt"
    agent.save(path)
    saved_weights = get_weights(agent)
    agent.state.critic.head.output.bias.data[0] = math.nan
    for attempt in (lambda: agent.learn(200), lambda: agent.save(path)):
        with pytest.raises(drl.DivergenceError, match="optimizer.lr"):
            attempt()
    assert torch.equal(get_weights(drl.load(path)), saved_weights)


@pytest.mark.parametrize("use_legacy_flag", [False, True])
def test_convolution_precision_is_set_and_restored(use_legacy_flag, request):
    cudnn = torch.backends.cudnn
    request.addfinalizer(lambda: setattr(cudnn, "allow_tf32", True))
    if use_legacy_flag:
        cudnn.allow_tf32 = False
    else:
        cudnn.conv.fp32_precision = "ieee"
    outer_precision = cudnn.conv.fp32_precision
    with make_small_agent().state.rng.activate():
        assert (cudnn.conv.fp32_precision, cudnn.deterministic) == ("tf32", True)
    assert cudnn.conv.fp32_precision == outer_precision != "tf32"
    assert not cudnn.deterministic
    assert not (use_legacy_flag and cudnn.allow_tf32)


def test_returns_are_cut_at_the_first_exploratory_action():
    """Every reward is 1 at discount 1, so a return counts its steps."""
    settings = {
        "num_envs": 1,
        "n_step": 3,
        "gamma": 1,
        "explore": {"steps": 0, "epsilon": 0.6},
        "warmup_steps": 0,
    }
    replay = make_small_agent(**settings).learn(80).trainer.replay
    columns = {
        name: replay.storage.columns[name][:80].tolist() for name in ("action", "greedy_action", "first")
    }
    rows = [row for row in range(70) if not columns["first"][row]]
    continues = [
        action == greedy and not first for action, greedy, first in zip(*columns.values(), strict=True)
    ]
    expected = [1 + continues[row + 1] + (continues[row + 1] and continues[row + 2]) for row in rows]
    batch = replay.gather(torch.tensor(rows, device=replay.device), torch.ones(len(rows)))
    assert batch.reward.flatten().tolist() == expected
    assert set(expected) == {1, 2, 3}


def test_risk_measures_cut_returns_by_the_current_policy():
    assert [make_small_agent(risk=risk).settings.cut_traces for risk in ("mean", "cvar")] == [
        "exploration",
        True,
    ]
