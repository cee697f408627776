"""CPU checks that the captured functions are valid CUDA graphs, and that little runs outside them."""

import dataclasses

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import distrl_torch as drl
from distrl_torch import factory
from distrl_torch.capture import CapturedFunction, run_calls
from distrl_torch.capture.function import WARMUP_CALLS
from distrl_torch.specs import TimeStep
from distrl_torch.tasks.hedging import Hedging
from distrl_torch.training import optimizer, prediction
from tests.support import ScriptedEnv, get_weights, make_box_env, make_small_agent
from tests.training.cases import (
    CONTINUOUS_CASES,
    FEATURE_CASES,
    HEAD_CASES,
    PRESET_CASES,
    RISK_CASES,
    TENSOR_ENV_CASES,
    make_fast_schedule_agent,
    parametrize_cases,
)

CASES = HEAD_CASES | RISK_CASES | PRESET_CASES | FEATURE_CASES | CONTINUOUS_CASES
META = torch.device("meta")


class MetaOnlyMode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{func} uses a host tensor"
        return result


def make_meta_time_step(config):
    count = config.stream_count
    observation = {
        name: torch.empty(count, *shape, dtype=dtype, device=META)
        for name, (shape, dtype) in factory.list_observation_columns(config).items()
    }
    for spec in config.spec.components:
        observation[spec.name] = torch.stack([observation[spec.name]] * spec.stack_size, 1)
    reward, flags = torch.empty(count, device=META), torch.empty(count, dtype=torch.bool, device=META)
    if config.spec.player_count > 1:
        observation["is_acting"] = flags
    return TimeStep(observation, observation, reward, reward, flags, flags, flags)


@parametrize_cases(CASES)
def test_captured_functions_read_no_tensor_on_the_host(case, monkeypatch):
    """Tensors on the meta device have no values, so reading one raises."""

    def apply_sgd(parameters, gradients, *_, lr, **__):  # fused Adam does not support the meta device
        parameters[0].sub_(lr * gradients[0])

    monkeypatch.setattr(optimizer, "adam", apply_sgd)
    config = make_small_agent(**case, device="cpu").config
    state = factory.build_state(config, META)
    trainer, time_step = factory.build_trainer(config, state, META), make_meta_time_step(config)
    state.critic.train()
    state.target_critic.train()

    def run_captured_functions():
        with torch.inference_mode():
            trainer.collector.record_and_act(time_step)
        for captured in (trainer.publish_replay, trainer.publish_weights, trainer.updates.update):
            captured.function()

    run_captured_functions()  # the warm-up, which moves constant tables to the device
    with MetaOnlyMode():
        run_captured_functions()


@parametrize_cases(CASES | TENSOR_ENV_CASES)
def test_replayed_functions_match_eager_calls(case, monkeypatch):
    """A Python number or a replaced tensor would be constant in the recording, and the runs would diverge."""
    monkeypatch.setitem(WARMUP_CALLS, "cpu", 1)
    for name in ("choose_acting_backend", "choose_network_backend"):
        monkeypatch.setattr(factory.training, name, lambda config, _: config.settings.capture and "cpu")
    eager, replayed = (
        make_fast_schedule_agent(192, **case, device="cpu", capture=capture).learn(48)
        for capture in (False, True)
    )
    trainer, initial_weights = replayed.trainer, get_weights(eager)
    acting = getattr(trainer.collector, "env_step", trainer.collector.device_step)
    functions = [trainer.updates.update, trainer.publish_replay, trainer.publish_weights, acting]
    initial_epsilon, initial_lr = float(trainer.epsilon), float(replayed.state.optimizer.learning_rate)

    assert torch.equal(get_weights(replayed.learn(144)), get_weights(eager.learn(144)))
    assert torch.equal(*(agent.state.metric_sums.update_sums for agent in (replayed, eager)))
    for name, column in trainer.replay.storage.columns.items():
        assert torch.equal(column, eager.trainer.replay.storage.columns[name]), name
    assert not torch.equal(get_weights(eager), initial_weights)
    assert all(each.replay not in (None, each.function) and each.call_count > 5 for each in functions)
    assert trainer.replay.storage.cursor.min() > trainer.replay.storage.length
    assert trainer.epsilon < initial_epsilon / 2
    assert replayed.state.optimizer.learning_rate < initial_lr / 2
    assert replayed.state.counters.target_updates == 4


@parametrize_cases(HEAD_CASES | FEATURE_CASES | CONTINUOUS_CASES)
def test_replayed_predictor_fit_matches_eager_fit(case, monkeypatch):
    """A function that reads a tensor on the host has no recording, and could not be a CUDA graph."""
    agent, functions = make_small_agent(**case, device="cpu", capture=False).learn(160), []
    monkeypatch.setitem(WARMUP_CALLS, "cpu", 1)
    monkeypatch.setattr(
        prediction,
        "CapturedFunction",
        lambda *args: functions.append(CapturedFunction(*args)) or functions[-1],
    )
    weights, fitter = [], factory.build_predictor_fitter(agent.config, agent.state)
    for backend in (None, "cpu"):
        agent.state.counters.updates_at_prediction, agent.state.predictor = 0, None
        dataclasses.replace(fitter, backend=backend, max_updates=4, batch_size=16)(agent.state.replay, 4)
        weights.append(torch.cat([tensor.flatten() for tensor in agent.state.predictor.parameters()]))
    assert functions[-1].replay not in (None, functions[-1].function)
    assert torch.equal(*weights)


def test_user_components_run_eagerly_on_the_cpu():
    calls = []

    def distort(levels):
        calls.append(levels)
        return levels

    agent = make_small_agent(risk=drl.Distortion(distort), device="cpu").learn(800)
    call_count = len(calls)
    agent.learn(80)
    assert len(calls) >= call_count + 10


def test_user_tensor_env_runs_eagerly_on_the_cpu_and_its_updates_are_replayed(monkeypatch):
    class UserHedging(Hedging):
        pass

    monkeypatch.setitem(WARMUP_CALLS, "cpu", 1)
    trainer = make_small_agent(UserHedging(), device="cpu").learn(160).trainer
    assert trainer.collector.env_step.replay is None
    assert trainer.updates.update.replay not in (None, trainer.updates.update.function)


class OperationRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations.append(func)
        return func(*args, **(kwargs or {}))


def list_uncaptured_operations(monkeypatch, **settings):
    """The tensor operations outside captured functions, for each of 3 steps. The episodes have 3 steps."""
    agent = make_small_agent(
        lambda: ScriptedEnv((1, 1, 1), terminated=True),
        **settings | {"device": "cpu", "warmup_steps": 0, "n_step": 2, "target.every": 10**6},
    )
    agent.learn(5 * agent.settings.num_envs)
    recorder, steps = OperationRecorder(), []

    def call_unrecorded(captured):
        count = len(recorder.operations)
        captured.function()
        del recorder.operations[count:]

    with monkeypatch.context() as patch, recorder:
        patch.setattr(CapturedFunction, "__call__", call_unrecorded)
        for _ in range(3):
            recorder.operations, update_count = [], agent.state.counters.updates
            run_calls(agent.trainer.yield_step())
            assert agent.state.counters.updates > update_count
            steps.append(recorder.operations)
    return steps


@pytest.mark.parametrize(
    "settings",
    [{}, {"risk": "static_cvar"}, {"replay.priority": 0.5}, {"policy": lambda observation: [0.3, 0.7]}],
    ids=["default", "static_cvar", "priorities", "fixed_policy"],
)
def test_steady_state_step_dispatches_at_most_10_uncaptured_operations(settings, monkeypatch):
    few_envs, many_envs = (
        list_uncaptured_operations(monkeypatch, **settings, num_envs=num_envs, update_every=update_every)
        for num_envs, update_every in [(2, 2), (64, 8)]  # one call of `update` a step, and two
    )
    assert all(0 < len(operations) <= 10 for operations in few_envs), few_envs
    assert many_envs == few_envs


@pytest.mark.parametrize(
    "settings",
    [
        {"risk": "static_cvar"},
        {"preset": "cql"},
        {"env": make_box_env},
        {"offline.fraction": 0.5, "update_every": 4},
    ],
    ids=["discrete", "cql", "continuous", "online"],
)
def test_replayed_update_on_a_dataset_matches_eager_calls(settings, monkeypatch):
    monkeypatch.setitem(WARMUP_CALLS, "cpu", 1)
    settings = {"env": "CartPole-v1", "device": "cpu", "warmup_steps": 0} | settings
    dataset = make_small_agent(settings["env"]).collect_dataset(4, epsilon=1)
    eager, replayed = (make_small_agent(dataset=dataset, **settings, capture=flag) for flag in (False, True))
    assert torch.equal(get_weights(replayed.learn(72)), get_weights(eager.learn(72)))
    assert replayed.trainer.updates.update.replay not in (None, replayed.trainer.updates.update.function)
