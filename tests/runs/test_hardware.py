"""Memory limits and unusable GPUs, from mocked files and mocked CUDA queries."""

import logging

import pytest
import torch

import distrl_torch as drl
from distrl_torch import hardware
from tests.runs.helpers import train_run

CGROUPS = {
    "v2": {
        "membership": "0::/job/step\n",
        "job/memory.max": "3000000",
        "job/memory.current": "2500000",
        "job/memory.stat": "anon 1000000\nfile 1500000\ninactive_file 1000000\nactive_file 500000\n",
        "job/step/memory.max": "max",
        "job/step/memory.current": "5",
    },
    "v1 in a container": {
        "membership": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n",
        "memory/memory.limit_in_bytes": "3000000",
        "memory/memory.usage_in_bytes": "2500000",
        "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 1500000\n",
    },
}


@pytest.mark.parametrize("version", CGROUPS)
def test_cgroup_limit_rejects_replay_at_start(version, tmp_path, monkeypatch):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    assert hardware.get_free_bytes(torch.device("cpu")) == 2_000_000
    with pytest.raises(drl.UsageError, match="replay.capacity=100000 needs"):
        train_run(tmp_path / "run", device="cpu", **{"replay.capacity": 10**5})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("is_available", "message"), [(False, "driver is too old"), (True, "sm_61.*sm_75")])
def test_unusable_gpu_is_reported(is_available, message, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
    with pytest.raises(drl.UsageError, match=message) as error:
        hardware.find_device("cuda")
    assert hardware.find_device("auto") == torch.device("cpu")
    assert str(error.value) in caplog.text
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert hardware.find_device("auto").type == ("cuda" if is_available else "cpu")


def test_run_logs_its_device(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    train_run(tmp_path, steps=8, device="cpu")
    assert "Training on cpu" in caplog.text
