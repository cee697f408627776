"""Seeds in a stack learn as they would alone, up to rounding, and independently of each other."""

import logging

import pytest
import torch

import distrl_torch as drl
from tests.support import assert_close, get_weights
from tests.training.cases import (
    CONTINUOUS_CASES,
    FEATURE_CASES,
    PRESET_CASES,
    RISK_CASES,
    TENSOR_ENV_CASES,
    make_fast_schedule_agent,
    parametrize_cases,
    train_stack,
)

CASES = RISK_CASES | FEATURE_CASES | CONTINUOUS_CASES | TENSOR_ENV_CASES | {"der": PRESET_CASES["preset-der"]}
STEPS = 96


def make_agents(seeds, **settings):
    return [make_fast_schedule_agent(192, **{"device": "cpu"} | settings, seed=seed) for seed in seeds]


@parametrize_cases(CASES)
def test_stacked_seed_matches_single_run(case, caplog):
    (single,), agents = make_agents([1], **case), make_agents([0, 1], **case)
    initial_weights = get_weights(single)
    with caplog.at_level(logging.WARNING):
        stack = train_stack(agents, STEPS)
    assert "one at a time" not in caplog.text
    assert sum(function is not None for function in stack.stack.functions.values()) == 4
    change = get_weights(single.learn(STEPS)) - initial_weights
    assert (get_weights(agents[1]) - get_weights(single)).abs().sum() < 1e-3 * change.abs().sum()
    assert agents[1].state.counters == single.state.counters
    assert_close(agents[1].state.metric_sums.update_sums, single.state.metric_sums.update_sums, rtol=1e-3)
    assert torch.equal(agents[1].state.rng.states["cpu"], single.state.rng.states["cpu"])


@pytest.mark.parametrize("env", ["distrl/Inventory-v0", "CartPole-v1"])
def test_no_data_or_gradient_reaches_another_seed(env):
    settings = {"env": env, "risk": "static_cvar", "optimizer.max_norm": 0.01, "replay.priority": 0.5}
    clean, corrupted = make_agents([0, 1, 2], **settings), make_agents([7, 1, 8], **settings)
    train_stack(clean, 192)
    stack = train_stack(corrupted, 64)
    with torch.no_grad():
        corrupted[0].state.replay.storage.columns["reward"].fill_(1e6)
        corrupted[2].state.critic.head.output.weight.mul_(-100)
    while corrupted[0].steps < 192:
        assert stack.advance_training(192, 192) == {}
    assert torch.equal(get_weights(corrupted[1]), get_weights(clean[1]))
    assert corrupted[1].state.episodes == clean[1].state.episodes


def test_offline_seed_matches_single_run():
    dataset = drl.Agent("distrl/Betting-v0").collect_dataset(20, epsilon=1.0)
    single, *agents = (drl.Agent(dataset, seed=seed, batch_size=16, device="cpu") for seed in (1, 0, 1))
    assert any(train_stack(agents, 12).stack.functions.values())
    assert_close(get_weights(agents[1]), get_weights(single.learn(12)), atol=1e-3)


class HostReadingRisk(drl.Risk):
    def __call__(self, returns):
        return returns.mean() - max(returns.mean().flatten().tolist())


def test_function_that_reads_the_host_runs_for_one_seed_at_a_time(caplog):
    single, *agents = make_agents([1, 0, 1], risk=HostReadingRisk())
    train_stack(agents, STEPS)
    assert "one at a time, because `tolist` reads a tensor on the host" in caplog.text
    assert torch.equal(get_weights(agents[1]), get_weights(single.learn(STEPS)))


class TiedEncoder(torch.nn.Linear):
    """It also reads its weight through a view that outlives a call."""

    def forward(self, input):
        if not hasattr(self, "row"):
            self.row = self.weight.detach()[0]
        return super().forward(input) + (input @ self.row)[:, None]


def test_tensors_that_share_memory_are_not_separated(caplog):
    single, *agents = make_agents([1, 0, 1], encoder=lambda shape: TiedEncoder(shape[0], 8))
    train_stack(agents, STEPS)
    assert "two of its tensors share memory" in caplog.text
    assert_close(get_weights(agents[1]), get_weights(single.learn(STEPS)), atol=1e-4)
