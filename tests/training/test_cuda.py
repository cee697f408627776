"""Training on a GPU: CUDA graphs, the actor's stream, determinism and the replay in host memory."""

import gc
import signal

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch import checkpoint, hardware
from distrl_torch.capture.function import WARMUP_CALLS, CapturedFunction
from distrl_torch.training.trainer import Trainer
from tests.support import SMALL_SETTINGS, assert_close, get_weights, make_image_env, make_small_agent
from tests.training.cases import (
    CONTINUOUS_CASES,
    FAST_SCHEDULES,
    FEATURE_CASES,
    HEAD_CASES,
    PRESET_CASES,
    TENSOR_ENV_CASES,
    make_fast_schedule_agent,
    parametrize_cases,
    train_stack,
)

pytestmark = pytest.mark.cuda

DEVICE = "cuda"
RISK_CASES = {risk: {"risk": risk} for risk in ("cvar", "static_cvar", "evar", "entropic", "wang")}
HOST_REPLAY_CASES = {
    "host_replay": {"replay.device": "cpu"},
    "host_replay-priorities": {"replay.device": "cpu", "replay.priority": 0.5},
}
DETERMINISM_CASES = {
    "default": {},
    "static_cvar": {"risk": "static_cvar"},
    "priorities-noise": {"replay.priority": 0.5, "network.noisy": True},
    "host_replay": {"replay.device": "cpu"},
    "actor_critic": CONTINUOUS_CASES["actor_critic"],
}


@pytest.fixture
def captured_graphs(monkeypatch):
    """One entry for each graph that the test captures. It keeps no graph alive."""
    entries, capture_graph = [], CapturedFunction._capture_graph

    def record_capture(captured):
        entries.append(captured.function.__name__)
        return capture_graph(captured)

    monkeypatch.setattr(CapturedFunction, "_capture_graph", record_capture)
    return entries


def assert_graph_count(captured_graphs, expected):
    assert len(captured_graphs) == expected, captured_graphs


def get_parameters(agent):
    return torch.cat([parameter.detach().flatten() for parameter in agent.state.critic.parameters()]).cpu()


def get_recorded_actions(agent):
    """Valid once the ring has wrapped, since the storage starts uninitialized."""
    storage = agent.trainer.replay.storage
    assert storage.cursor.min() > storage.length
    return storage.columns["action"].cpu()


def make_counter_graph():
    """A captured function that adds 1 to the returned tensor through cuBLAS, and is not yet captured."""
    total, identity = torch.zeros(64, 64, device=DEVICE), torch.eye(64, device=DEVICE)
    return total, CapturedFunction(lambda: total.copy_(total @ identity + 1), DEVICE)


def test_each_call_of_a_captured_function_runs_once():
    total, captured = make_counter_graph()
    for call_count in range(1, WARMUP_CALLS[DEVICE] + 4):
        captured()
        assert (total == call_count).all()
    assert captured.replay is not None


@parametrize_cases(
    HEAD_CASES | RISK_CASES | PRESET_CASES | FEATURE_CASES | CONTINUOUS_CASES | HOST_REPLAY_CASES
)
def test_graph_training_matches_eager_training(case, captured_graphs):
    # Atomic additions may differ in the last bit, and a large `eps` keeps Adam from amplifying that.
    settings = case | {"device": DEVICE, "optimizer.eps": 1e-2}
    eager = make_fast_schedule_agent(400, **settings, capture=False)
    initial_parameters = get_parameters(eager)
    eager.learn(400)
    assert_graph_count(captured_graphs, 0)
    graphed = make_fast_schedule_agent(400, **settings, capture=True).learn(400)
    assert_graph_count(captured_graphs, 3 if "replay.device" in case else 4)

    assert_close(graphed.trainer.epsilon, 0.1)  # so the acting graph's greedy actions are recorded
    assert_close(get_recorded_actions(graphed), get_recorded_actions(eager), atol=1e-2)
    assert_close(get_weights(graphed), get_weights(eager), atol=1e-3)
    # The presets' learning rates move no weight by 1e-3, so also compare relative to the whole change.
    change = (get_parameters(eager) - initial_parameters).norm()
    assert (get_parameters(graphed) - get_parameters(eager)).norm() < 0.05 * change
    assert_close(graphed.state.loss_sum, eager.state.loss_sum, atol=0, rtol=1e-2)
    assert_close(*(agent.state.metric_sums.update_sums for agent in (graphed, eager)), atol=0.05, rtol=1e-2)


@parametrize_cases(TENSOR_ENV_CASES)
def test_tensor_environment_steps_inside_the_acting_graph(case, captured_graphs):
    eager, graphed = (
        make_fast_schedule_agent(400, **case, device=DEVICE, capture=capture).learn(400)
        for capture in (False, True)
    )
    assert_graph_count(captured_graphs, 4)
    assert_close(get_recorded_actions(graphed), get_recorded_actions(eager), atol=1e-2)
    assert graphed.state.episodes.episode_count == eager.state.episodes.episode_count


@pytest.mark.parametrize("env", ["distrl/Cliff-v0", "CartPole-v1", "Pendulum-v1"])
def test_stacked_graphs_match_stacked_eager_calls(env, captured_graphs):
    weights = []
    for capture in (False, True):
        settings = {"env": env, "device": DEVICE, "optimizer.eps": 1e-2, "capture": capture}
        agents = [make_fast_schedule_agent(192, **settings, seed=seed) for seed in range(3)]
        train_stack(agents, 192)
        weights.append(torch.stack([*map(get_weights, agents)]))
    assert_graph_count(captured_graphs, 4)
    assert_close(*weights, atol=1e-3)


@parametrize_cases(DETERMINISM_CASES)
def test_runs_with_one_seed_are_bitwise_equal(case):
    first, second, other_seed = (
        make_fast_schedule_agent(1600, **case, device=DEVICE, seed=seed) for seed in (0, 0, 1)
    )
    first.learn(1600)
    for _ in range(2):
        second.learn(800).evaluate(2)
        other_seed.learn(200)
    assert torch.equal(get_recorded_actions(first), get_recorded_actions(second))
    assert torch.equal(get_weights(first), get_weights(second))
    assert not torch.equal(get_weights(first), get_weights(other_seed.learn(1200)))


def test_atari_runs_with_one_seed_are_bitwise_equal():
    settings = {"warmup_steps": 200, "replay.capacity": 400, "explore.steps": 200, "target.every": 200}
    first, second = (drl.Agent(drl.Atari("pong"), device=DEVICE, **settings) for _ in range(2))
    initial_weights = get_weights(first)
    for agent in (first, second):
        agent.learn(1000).close()
    assert torch.equal(get_recorded_actions(first), get_recorded_actions(second))
    assert torch.equal(get_weights(first), get_weights(second))
    assert not torch.equal(get_weights(first), initial_weights)


@parametrize_cases(DETERMINISM_CASES)
def test_resume_matches_uninterrupted_run(case, tmp_path, monkeypatch):
    run_settings = {"steps": 800, "log.every": 200, "eval.every": 200, "eval.episodes": 2, "device": DEVICE}
    settings = SMALL_SETTINGS | FAST_SCHEDULES | run_settings | case
    uninterrupted = drl.train("CartPole-v1", run_dir=tmp_path / "uninterrupted", **settings)
    run_step, resumed = Trainer.yield_step, tmp_path / "resumed"

    def step_and_interrupt(trainer):
        yield from run_step(trainer)
        if trainer.state.counters.steps == 320:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "yield_step", step_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            drl.train("CartPole-v1", run_dir=resumed, **settings)
    assert 320 <= drl.load(resumed, device="cpu").steps <= 400
    drl.train("CartPole-v1", run_dir=resumed, **settings)

    actual, expected = (drl.load(path, device="cpu") for path in (resumed, uninterrupted))
    assert actual.steps == expected.steps == 800
    assert torch.equal(get_weights(actual), get_weights(expected))


@pytest.mark.parametrize("risk", ["mean", "static_cvar"])
def test_graph_evaluation_matches_eager_evaluation(risk, captured_graphs):
    settings = {"risk": risk, "device": DEVICE, "eval.epsilon": 0.2}
    eager = make_small_agent(**settings, capture=False).learn(800)
    graphed = make_small_agent(**settings, capture=True)
    eager.update_predictor()  # `graphed` has no replay to fit its own to
    graphed.state.load_state_dict(checkpoint.copy_to_host(eager.state.state_dict()))
    expected = eager.evaluate(40)
    assert_graph_count(captured_graphs, 0)
    actual = graphed.evaluate(40)
    assert_graph_count(captured_graphs, 1)
    assert len(set(expected.returns)) > 1
    assert_close(actual.returns, expected.returns)
    assert_close(actual.realized, expected.realized, atol=1e-4)
    assert_close(actual.predicted.mean(), expected.predicted.mean(), atol=1e-4)


@pytest.mark.parametrize("head", ["quantile", "categorical", "expectile", "moment"])
def test_graph_predictor_fit_matches_eager_fit(head, captured_graphs):
    eager, graphed = (
        make_small_agent(head=head, device=DEVICE, capture=capture, optimizer={"eps": 1e-2})
        .learn(800)
        .returns(np.zeros(4))
        for capture in (False, True)
    )
    assert_graph_count(captured_graphs, 5)
    assert_close(graphed.mean(), eager.mean(), atol=1e-2)


@pytest.mark.parametrize("replay_device", ["auto", "cpu"])
def test_agent_learns_cartpole_and_moves_between_devices(replay_device, tmp_path):
    agent = drl.Agent("CartPole-v1", device=DEVICE, replay={"device": replay_device}).learn(30_000)
    assert agent.trainer.replay.device.type == (DEVICE if replay_device == "auto" else "cpu")
    assert agent.evaluate(10).returns.mean() > 80
    for device in ("cpu", DEVICE):
        expected = agent.returns(np.zeros(4)).mean().cpu()
        agent.save(tmp_path / "agent.pt")
        agent = drl.load(tmp_path / "agent.pt", device=device)
        assert agent.device.type == device
        assert_close(agent.returns(np.zeros(4)).mean(), expected, atol=1e-3)
    assert agent.learn(1600).steps == 31_600


def test_replay_falls_back_to_host_memory_on_a_full_gpu(monkeypatch, caplog):
    expected = make_small_agent(device=DEVICE, replay={"device": "cpu"}).learn(400)
    monkeypatch.setattr(hardware, "get_free_bytes", lambda device: 0 if device.type == "cuda" else 2**40)
    agent = make_small_agent(device=DEVICE).learn(400)
    assert agent.trainer.replay.storage.columns["frames"].is_cpu
    assert agent.state.counters.updates == 21
    assert torch.equal(get_weights(agent), get_weights(expected))
    assert "host memory" in caplog.text


def test_graphs_survive_deletion_of_other_graphs():
    deleted, survivor, reference = (
        make_small_agent(make_image_env, device=DEVICE, explore={"steps": 100}).learn(400) for _ in range(3)
    )
    reference.learn(400)
    deleted.evaluate(40)
    del deleted
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()  # as the destructor of a graph does in some releases of torch
    torch.cuda.empty_cache()
    # Any memory that a surviving graph wrongly shares with the allocator now holds NaN.
    fillers = [torch.full((2**power,), torch.nan, device=DEVICE) for power in range(8, 24) for _ in range(4)]
    assert_close(get_weights(survivor.learn(400)), get_weights(reference), atol=1e-3)
    assert all(filler.isnan().all() for filler in fillers)


def test_capture_survives_garbage_collection_of_another_graph():
    """A finished `Collector` is a reference cycle that owns a graph, so any allocation may destroy one.

    This test is last because an invalidated capture can break later CUDA calls.
    """
    (_, old), (total, new) = make_counter_graph(), make_counter_graph()
    add_one = new.function

    def allocate_and_add_one():
        allocations = [[] for _ in range(50_000)]  # enough to trigger automatic garbage collection
        del allocations
        return add_one()

    new.function = allocate_and_add_one
    for _ in range(WARMUP_CALLS[DEVICE]):
        old()
        new()
    old()
    gc.collect()
    cycle = [old]
    cycle.append(cycle)
    del old, cycle
    new()
    new()
    assert (total == WARMUP_CALLS[DEVICE] + 2).all()


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_offline_graph_matches_eager_updates_and_estimates_on_the_gpu(env, captured_graphs):
    dataset = make_small_agent(env, device=DEVICE).collect_dataset(12, epsilon=1)
    settings = {"device": DEVICE, "optimizer.eps": 1e-2}
    eager, graphed = (
        make_small_agent(dataset, capture=capture, **settings).learn(80) for capture in (False, True)
    )
    assert "update_on_device" in captured_graphs
    assert_close(get_weights(graphed), get_weights(eager), atol=1e-3)
    if env == "Pendulum-v1":
        assert drl.evaluate_offline(dataset, graphed, 0.5, updates=50, device=DEVICE).returns.mean() < 0
