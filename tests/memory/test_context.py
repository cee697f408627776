"""`memory=history` and `memory=gru`: training, acting and export see the same state."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

import distrl_torch as drl
from distrl_torch.analysis.export import ExportedPolicy, export_onnx
from distrl_torch.networks.recurrence import attach_states
from distrl_torch.tasks.cue import Cue
from distrl_torch.training.on_policy import OnPolicyReturns
from tests.support import (
    SMALL_SETTINGS,
    NoiseEnv,
    assert_close,
    assert_learn_updates_every_parameter,
    get_weights,
    make_box_env,
    make_small_agent,
)

IMAGE = spaces.Box(1, 255, (5, 5, 1), np.uint8)
GRU = {"name": "gru", "size": 8, "length": 4, "burn_in": 3}


def record_states(agent, steps, name):
    """Train, and map the storage index of each observation to the actor's state there."""
    states, storage = {}, agent.trainer.replay.storage
    for _ in range(steps):
        agent.learn(1)
        indices, values = (
            storage.to_indices(storage.cursor - 1),
            agent.trainer.collector.actor.memory_state[name],
        )
        states |= dict(zip(indices.tolist(), values.clone(), strict=True))
    return states


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: NoiseEnv(spaces.Dict(image=IMAGE, category=spaces.Discrete(9))),
        lambda: FrameStackObservation(NoiseEnv(IMAGE), 2, padding_type="zero"),
    ],
    ids=["image_and_category", "stacked"],
)
def test_history_in_the_replay_equals_the_actors(make_env):
    agent = make_small_agent(make_env, memory={"name": "history", "length": 3}, num_envs=2, warmup_steps=16)
    states, replay = record_states(agent, 20, "frames"), agent.trainer.replay
    gathered = replay.gather_observations(torch.tensor([*states], device=replay.device), 0)["frames"]
    assert torch.equal(gathered, torch.stack([*states.values()]))
    assert gathered.shape[1] == agent.config.spec.observation.stack_size + 2
    assert replay.storage.columns["frames"][0].numel() == 25  # one frame for each row


@pytest.mark.parametrize("capacity", [2000, 40], ids=["filling", "wrapped"])
@torch.no_grad()
def test_recurrent_state_in_training_equals_the_one_in_acting(capacity):
    """No update runs, so the weights are fixed."""
    settings = {
        "num_envs": 2,
        "warmup_steps": 10**6,
        "n_step": 2,
        "cut_traces": True,
        "replay.capacity": capacity,
    }
    agent = make_small_agent(lambda: NoiseEnv(spaces.Box(-1, 1, (3,)), length=9), memory=GRU, **settings)
    states = record_states(agent, 60, "recurrent")
    for index in (
        agent.trainer.replay.storage.columns["terminated"] & ~agent.trainer.replay.storage.columns["first"]
    ).nonzero():
        states.pop(int(index), None)  # the actor never sees a final observation
    batch = attach_states(agent.critic, agent.trainer.updates.source.sample(400)[1])
    returns = OnPolicyReturns(
        agent.trainer.replay, 300, agent.policy, agent.state.memory, agent.critic
    ).sample(200)
    is_used = batch.weight > 0
    for observation, rows in [
        (batch.observation, is_used),
        (batch.next_observation, is_used[:, None] & (batch.discount > 0)),
        (returns.observation, returns.weight > 0),
    ]:
        pairs = zip(observation["row"][rows].tolist(), observation["recurrent"][rows], strict=True)
        actual, expected = zip(*((state, states[row]) for row, state in pairs if row in states), strict=True)
        assert len(actual) > 150
        assert_close(torch.stack(actual), torch.stack(expected), atol=1e-5)


@pytest.mark.parametrize("memory", [{"name": "history", "length": 3}, GRU], ids=["history", "gru"])
def test_act_returns_evaluate_and_onnx_share_the_memory(memory):
    agent = make_small_agent(memory=memory, device="cpu", risk="cvar", **{"prediction.updates": 0}).learn(96)
    module = ExportedPolicy(
        agent.policy, agent.predictor, agent.state.memory, agent.config.spec, context=agent.state.context
    )
    session = onnxruntime.InferenceSession(export_onnx(module))
    feeds = {f"memory.{name}": state.numpy() for name, state in agent.state.context.create_state(1).items()}
    observations, means = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32), []
    for observation in observations:
        before, action = agent.returns(observation).mean(), agent.act(observation)
        means.append(agent.returns(observation).mean())
        names = ["action", "mean", *(f"next_{name}" for name in feeds)]
        exported_action, mean, *states = session.run(names, feeds | {"obs": observation[None]})
        feeds = dict(zip(feeds, states, strict=True))
        assert exported_action[0] == action
        assert_close(torch.stack([before, means[-1]]), np.tile(mean, (2, 1)), atol=1e-4)
    agent.reset()
    assert not torch.allclose(agent.returns(observations[-1]).mean(), means[-1])
    assert_close(agent.returns(observations[0]).mean(), means[0])


def test_reset_clears_only_the_finished_rows():
    agent, (first, second) = (
        make_small_agent(memory=GRU),
        np.random.default_rng(0).normal(size=(2, 1, 4)).repeat(2, 1),
    )
    fresh = agent.returns(second).mean()
    agent.act(first)
    agent.reset([True, False])
    assert (agent.returns(second).mean() == fresh).all(1).tolist() == [True, False]


@pytest.mark.parametrize(
    "memory", [{"name": "history", "length": 4}, GRU | {"size": 16}], ids=["history", "gru"]
)
def test_a_cue_is_remembered(memory):
    """Without memory, half of the choices are wrong."""
    settings = {
        "batch_size": 32,
        "update_every": 4,
        "explore.steps": 400,
        "optimizer.lr": 0.01,
        "target.every": 64,
    }
    agent = make_small_agent(lambda: Cue(delay=3), drl.Quantiles(8), memory=memory, **settings).learn(1200)
    assert agent.evaluate(40, is_predicted=False).returns.min() >= 0


@pytest.mark.parametrize(
    "settings",
    [
        {"env": make_box_env},
        {"env": make_box_env, "algorithm": "cem"},
        {"risk": "static_cvar", "head": "iqn"},
    ],
    ids=["actor_critic", "cem", "static_cvar"],
)
def test_gru_trains_and_predicts_with_each_algorithm(settings):
    agent = make_small_agent(memory=GRU, **settings)
    assert_learn_updates_every_parameter(agent, 112)
    assert agent.evaluate(2).predicted.mean().isfinite().all()


@pytest.mark.parametrize("memory", ["history", "gru"])
def test_resume_matches_uninterrupted_run(memory, tmp_path):
    settings = SMALL_SETTINGS | {
        "memory": memory,
        "explore.steps": 0,
        "eval.episodes": 0,
        "prediction.updates": 0,
    }
    whole = drl.train(steps=160, run_dir=tmp_path / "whole", **settings)
    drl.train(steps=104, run_dir=tmp_path / "split", **settings)
    split = drl.train(run_dir=tmp_path / "split", steps=160)
    assert torch.equal(get_weights(drl.load(whole)), get_weights(drl.load(split)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": "lstm"}, "There is no memory 'lstm'"),
        ({"memory.length": 3}, "no setting 'memory.length'. memory=history has `length`"),
        (
            {"memory": "gru", "memory.length": 5},
            r"batch_size \(16\) must be a multiple of memory.length \(5\)",
        ),
        ({"memory": "gru", "replay.priority": 0.5}, "samples windows uniformly"),
        ({"memory": "history", "memory.length": 0}, "memory.length=0"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(drl.UsageError, match=message):
        make_small_agent(**settings)


def test_cue_task_shows_the_cue_only_at_the_start():
    env = gymnasium.make("distrl/Cue-v0")
    cue, observations = env.reset(seed=0)[0], [env.step(0)[0] for _ in range(20)]
    assert (cue in (0, 1), observations) == (True, [2] * 19 + [3])
    assert env.step(cue)[1:3] in [(0, True), (2, True)]
