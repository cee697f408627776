"""`Agent.save` and `drl.load`. Loading runs no stored code without `trust`."""

import dataclasses
import os
import sys

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch import checkpoint
from tests.runs.helpers import train_run
from tests.support import ScriptedEnv, assert_close, get_weights, make_small_agent

OBSERVATIONS = np.random.default_rng(0).normal(size=(50, 4))


def test_repeated_save_and_load_preserves_config_and_weights(tmp_path):
    first = agent = make_small_agent(
        head=drl.Categorical(21, -3, 30), risk=drl.MeanCVaR(0.2, 0.3), gamma=0.9, n_step=2
    ).learn(200)
    for _ in range(5):
        agent.save(tmp_path / "agent.pt")
        agent = drl.load(tmp_path / "agent.pt")
    assert agent.config == first.config
    assert torch.equal(get_weights(agent), get_weights(first))
    assert agent.learn(200).steps == 400


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "agent.pt"
    make_small_agent(risk=drl.CVaR(0.5), target={"every": 16}).learn(200).save(path)
    return path


def test_load_changes_settings_for_further_training(saved_path):
    optimizer = {"lr": 0.125, "decay_steps": None, "final_lr_ratio": 1}
    settings = {"risk.alpha": 0.25, "target.every": 100, "replay.capacity": 300, "replay.priority": 0.5}
    agent = drl.load(saved_path, optimizer=optimizer, num_envs=2, warmup_steps=20, **settings)
    assert torch.equal(get_weights(agent), get_weights(drl.load(saved_path)))
    assert (agent.config.risk, agent.settings.batch_size) == (drl.CVaR(0.25), 16)
    updates, state = agent.state.counters.updates, agent.learn(100).state
    assert (state.optimizer.learning_rate, state.counters.updates) == (0.125, updates + (8 + 80) // 16)
    assert (state.replay.stream_capacity, state.replay.sampler.exponent) == (150, 0.5)
    assert torch.equal(state.target_critic.head.output.weight, state.critic.head.output.weight)  # at step 300


def test_load_with_another_seed_draws_other_actions(saved_path):
    states = [drl.load(saved_path, **seed).learn(8).state.rng.states["cpu"] for seed in ({}, {}, {"seed": 1})]
    assert [torch.equal(state, states[0]) for state in states] == [True, True, False]


def test_load_removes_and_adds_the_weight_average(saved_path, tmp_path):
    online = drl.load(saved_path).state.critic.head.output.weight
    agent = drl.load(saved_path, optimizer={"average": 0})
    assert agent.critic is agent.state.critic
    agent.save(tmp_path / "agent.pt")
    agent = drl.load(tmp_path / "agent.pt", optimizer={"average": 0.1})
    assert agent.critic is not agent.state.critic
    assert torch.equal(agent.critic.head.output.weight, online)


def test_load_fine_tunes_on_an_env_instance(saved_path):
    assert drl.load(saved_path, env=gymnasium.make("CartPole-v1")).learn(3).steps == 203


def test_load_fits_predictor_to_stored_replay_under_other_settings(tmp_path):
    def raise_at_step_240(agent, metrics):
        assert metrics["step"] < 240

    with pytest.raises(AssertionError):
        train_run(tmp_path, callback=raise_at_step_240)
    changed, expected = drl.load(tmp_path, num_envs=1, n_step=1), drl.load(tmp_path)
    assert_close(changed.returns(OBSERVATIONS).mean(), expected.returns(OBSERVATIONS).mean())
    assert changed.predictor is not changed.critic


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"hidden": 8, "dueling": True}}, r"network.hidden \(stored as 16\), network.dueling"),
        ({"head.size": 5}, "do not fit the head.size"),
        ({"head": "categorical"}, "cannot change the head"),
        ({"encoder": drl.MLP(3)}, "do not fit the encoder"),
        ({"risk": "static_cvar"}, "do not fit the risk"),
        ({"preset": "c51"}, "cannot apply a preset"),
        ({"steps": 5}, "setting of a run"),
        ({"learning_rate": 0.1}, "optimizer.lr"),
    ],
)
def test_load_names_what_it_cannot_change(saved_path, settings, message):
    with pytest.raises(drl.UsageError, match=message):
        drl.load(saved_path, **settings)


@dataclasses.dataclass(frozen=True)
class WorstCase(drl.Risk):
    def __call__(self, returns):
        return returns.atoms().values.amin(-1)


def test_unserializable_components_must_be_passed_to_load(tmp_path):
    risk = drl.Distortion(lambda cdf: cdf**0.5)
    make_small_agent(lambda: ScriptedEnv(), risk=risk).save(tmp_path / "agent.pt")
    with pytest.raises(drl.UsageError, match="not serializable: pass it to drl.load"):
        drl.load(tmp_path / "agent.pt")
    with pytest.raises(drl.UsageError, match="not serializable: pass it to drl.load"):
        drl.load(tmp_path / "agent.pt", risk=risk).evaluate(1)
    with pytest.raises(drl.UsageError, match="spaces of `env` differ"):
        drl.load(tmp_path / "agent.pt", risk=risk, env="CartPole-v1")
    assert drl.load(tmp_path / "agent.pt", risk=risk, env=ScriptedEnv).evaluate(1).returns == [3]


@pytest.fixture
def agent():
    """An untrained agent with random weights, so that its actions depend on the observation."""
    agent = make_small_agent()
    torch.nn.init.normal_(agent.critic.head.output.weight)
    return agent


@pytest.fixture
def save_with(agent, working_directory):
    """Save `agent` with components replaced. The module `untrusted` is importable, but not imported."""
    (working_directory / "untrusted.py").write_text("from distrl_torch import CVaR\n")

    def save(**components):
        contents = agent.to_checkpoint()
        contents["config"] |= components
        checkpoint.write_file(working_directory / "agent.pt", contents)
        return working_directory / "agent.pt"

    return save


def assert_greedy_actions(loaded, original, risk):
    expected = [int(risk(original.returns(obs)).argmax()) for obs in OBSERVATIONS]
    assert set(expected) == {0, 1}
    assert [loaded.act(obs) for obs in OBSERVATIONS] == expected


def test_stored_class_is_imported_only_with_trust(agent, save_with):
    path = save_with(risk={"_target_": "untrusted.CVaR", "alpha": 0.5})
    with pytest.raises(drl.UsageError, match="--trust"):
        drl.load(path)
    assert_greedy_actions(drl.load(path, risk=WorstCase()), agent, WorstCase())
    assert "untrusted" not in sys.modules
    assert drl.load(path, trust=True).config.risk == drl.CVaR(0.5)


@pytest.mark.parametrize(
    "env",
    [
        {"id": "untrusted:CartPole-v1"},
        {"id": {"_import_": "untrusted.CVaR"}},
        {"id": "CartPole-v1", "kwargs": {"x": {"_target_": "untrusted.CVaR"}}},
    ],
)
def test_agent_acts_without_importing_untrusted_env(agent, save_with, env):
    loaded = drl.load(save_with(env={"_target_": "distrl_torch.Gym", **env}))
    assert_greedy_actions(loaded, agent, drl.Mean())
    with pytest.raises(drl.UsageError, match="--trust"):
        loaded.evaluate(1)
    with pytest.raises(drl.UsageError, match="--trust"):
        drl.load("agent.pt", env={"kwargs": {"y": 1}})
    assert "untrusted" not in sys.modules


def test_stored_string_is_not_read_as_id_or_path(save_with, tmp_path):
    with pytest.raises(drl.UsageError, match="not a serialized object"):
        drl.load(save_with(env="untrusted:CartPole-v1")).evaluate(1)
    (tmp_path / "component.yaml").write_text("_target_: untrusted.CVaR\nalpha: 0.5")
    with pytest.raises(drl.UsageError, match="must be a risk measure"):
        drl.load(save_with(risk=str(tmp_path / "component")))
    assert "untrusted" not in sys.modules


def test_load_does_not_interpolate_environment_variables(save_with):
    agent = drl.load(save_with(env={"_target_": "distrl_torch.Gym", "id": "${oc.env:HOME}"}), trust=True)
    assert agent.config.env.id == "${oc.env:HOME}" != os.environ["HOME"]


def test_pickled_object_is_rejected(tmp_path):
    torch.save({"format": 1, "core": drl.Mean()}, tmp_path / "agent.pt")
    with pytest.raises(drl.UsageError, match="not a distrl_torch checkpoint"):
        drl.load(tmp_path / "agent.pt")
