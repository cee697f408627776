"""The replay in host memory, tested without a GPU."""

import pytest
import torch

import distrl_torch as drl
from distrl_torch import factory, hardware, resources
from distrl_torch.capture import CapturedFunction
from tests.support import get_weights, make_small_agent
from tests.training.cases import FEATURE_CASES, make_fast_schedule_agent, parametrize_cases

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)


@parametrize_cases({"default": {}, "static_cvar": {"risk": "static_cvar"}} | FEATURE_CASES)
def test_host_replay_training_matches_device_replay_training(case):
    """`cpu:0` does not equal `cpu`, so it selects the code for a replay on another device."""
    host, reference = (make_fast_schedule_agent(192, **case, device="cpu") for _ in range(2))
    host.trainer = factory.build_trainer(host.config, host.state, torch.device("cpu", 0))
    assert not isinstance(host.trainer.updates.update, CapturedFunction)
    initial_weights = get_weights(host)
    assert torch.equal(get_weights(host.learn(192)), get_weights(reference.learn(192)))
    assert not torch.equal(get_weights(host), initial_weights)


@pytest.mark.parametrize(
    ("setting", "free_gpu_bytes", "expected", "warns"),
    [("auto", 2**40, GPU, False), ("auto", 2**20, CPU, True), ("cpu", 2**40, CPU, False)],
)
def test_replay_device_depends_on_free_gpu_memory(
    setting, free_gpu_bytes, expected, warns, monkeypatch, caplog
):
    monkeypatch.setattr(hardware, "get_free_bytes", {GPU: free_gpu_bytes, CPU: 2**40}.get)
    assert (
        resources.choose_replay_device(make_small_agent(replay={"device": setting}).config, GPU) == expected
    )
    assert ("host memory" in caplog.text) == warns


def test_replay_larger_than_host_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(hardware, "get_free_bytes", lambda device: 1000)
    with pytest.raises(drl.UsageError, match="replay.capacity=2000"):
        resources.choose_replay_device(make_small_agent().config, GPU)
