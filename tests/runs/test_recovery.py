"""Resuming with damaged files, or with a replay of another capacity."""

import json

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch import checkpoint, hardware, resources
from distrl_torch.config.resolver import resolve_config
from distrl_torch.runs.job import Job
from tests.runs.helpers import (
    assert_same_run,
    load_replay,
    read_config,
    read_log,
    read_summary,
    train_run,
    train_until_killed,
)
from tests.support import NoiseEnv, ScriptedEnv

AUTO = {"replay.capacity": "auto", "eval.episodes": 0}
CARTPOLE_ROW_BYTES = 16 + 2 + 2 * 8 + 4 + 1 + 1 + 4  # frame, mask, two actions, reward, two flags, priority


def make_counting_env():
    """Within an episode, each observation is the previous one plus 1."""
    return ScriptedEnv(rewards=(1,) * 7)


def make_camera_env():
    return NoiseEnv(gymnasium.spaces.Box(0, 255, (96, 96, 3), np.uint8))


def set_free_bytes(monkeypatch, free_bytes):
    monkeypatch.setattr(hardware, "get_free_bytes", lambda _: free_bytes)


def list_transitions(replay):
    """`{(stream, next observation): (observation, priority)}` for each transition that can be sampled."""
    sampler, storage = replay.sampler, replay.storage
    indices = storage.list_indices(sampler.start.tolist(), sampler.stop.tolist())
    indices = indices[~storage.read("first", indices)]
    priorities = sampler.priorities.view(-1)
    assert priorities.nonzero().flatten().tolist() == sorted(indices.tolist())
    replay.cut_traces = True  # so that a batch starts with the next observation
    batch = replay.gather(indices, torch.ones(len(indices)))
    keys = zip(
        (indices // storage.length).tolist(),
        batch.next_observation["frames"][:, 0].flatten().tolist(),
        strict=True,
    )
    values = zip(batch.observation["frames"].flatten().tolist(), priorities[indices].tolist(), strict=True)
    return dict(zip(keys, values, strict=True))


@pytest.mark.parametrize("lost", [slice(0, 1), slice(2, 4), slice(-1, None), slice(None)], ids=str)
def test_lost_shards_leave_other_transitions(lost, tmp_path, caplog):
    settings = {"env": make_counting_env, "replay.priority": 0.5, "replay.capacity": 800, "num_envs": 2}
    train_run(tmp_path, steps=320, **settings)
    before = list_transitions(load_replay(tmp_path, **settings))
    paths = sorted(tmp_path.glob("checkpoint/replay-*"), key=lambda path: int(path.name.split("-")[1]))[lost]
    lost_rows = sum(len(checkpoint.read_file(path)["columns"]["first"]) for path in paths)
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    for path in paths[1:]:
        path.unlink()
    after = list_transitions(load_replay(tmp_path, **settings)) if lost != slice(None) else {}
    assert after.items() < before.items()
    assert len(after) >= len(before) - lost_rows - 2  # the row after a gap lacks its observation
    assert read_summary(train_run(tmp_path, steps=480, **settings))["steps"] == 480
    assert all(path.name in caplog.text for path in paths)
    caplog.clear()
    resumed = list_transitions(load_replay(tmp_path, **settings))
    assert all(observation + 1 == key[1] for key, (observation, _) in resumed.items())
    assert "corrupt" not in caplog.text


def test_empty_summary_is_rebuilt(tmp_path, caplog):
    expected = read_summary(train_run(tmp_path, steps=160))
    (tmp_path / "summary.json").write_text("")
    assert read_summary(train_run(tmp_path, steps=160)) == expected
    assert "summary.json is corrupt" in caplog.text


def test_truncated_metrics_keep_complete_rows(tmp_path, caplog):
    path = train_run(tmp_path, steps=240) / "metrics.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    train_run(tmp_path, steps=400)
    assert [json.loads(line)["step"] for line in path.read_text().splitlines()] == [80, 160, 320, 400]
    assert "after step 160" in caplog.text


def test_auto_capacity_fits_run_length_and_memory(tmp_path, monkeypatch):
    set_free_bytes(monkeypatch, 8 * 10**9)
    job = Job.from_arguments(env=make_camera_env, steps=3000, root=tmp_path).fit_resources()
    assert 3000 <= job.config["replay"]["capacity"] < 7000
    config, _ = resolve_config({"env": make_camera_env}, None)
    assert 3.9e9 < resources.fit_replay(config).settings.replay.capacity * 96 * 96 * 3 <= 4e9


def test_agent_default_replay_fits_memory(monkeypatch):
    set_free_bytes(monkeypatch, 20 * 10**6)
    agent = drl.Agent(make_camera_env, device="cpu").learn(16)
    assert 9e6 < agent.settings.replay.capacity * 96 * 96 * 3 <= 10e6
    assert sum(column.nbytes for column in agent.trainer.replay.storage.columns.values()) < 11e6


def test_given_capacity_is_rejected_and_never_lowered(tmp_path, monkeypatch):
    set_free_bytes(monkeypatch, 8 * 10**9)
    with pytest.raises(drl.UsageError, match="replay.capacity=1000000 needs 27.7 GB"):
        drl.train(make_camera_env, root=tmp_path, steps=3000, replay={"capacity": 10**6})
    assert not list(tmp_path.iterdir())


def test_auto_capacity_changes_neither_directory_nor_resume(tmp_path, monkeypatch):
    settings = AUTO | {"replay.priority": 0.5, "steps": 400}
    set_free_bytes(monkeypatch, 2 * 200 * CARTPOLE_ROW_BYTES)
    uninterrupted = train_run(None, root=tmp_path / "a", **settings)
    train_until_killed(240, None, root=tmp_path / "b", **settings)
    set_free_bytes(monkeypatch, 10**9)
    resumed = train_run(None, root=tmp_path / "b", **settings)
    assert (resumed.name, read_config(resumed)["replay"]["capacity"]) == (uninterrupted.name, 200)
    assert_same_run(resumed, uninterrupted)
    assert drl.load(resumed).settings.replay.capacity == 10**6


def test_auto_capacity_grows_with_extension_and_shrinks_with_memory(tmp_path, monkeypatch, caplog):
    settings, row_bytes = {"env": make_counting_env}, 4 + CARTPOLE_ROW_BYTES - 16
    set_free_bytes(monkeypatch, 2 * 200 * row_bytes)
    train_run(tmp_path, steps=400, num_envs=2, **settings | AUTO | {"replay.priority": 0.5})
    before = list_transitions(load_replay(tmp_path, steps=480, **settings))
    set_free_bytes(monkeypatch, 10**9)
    grown = list_transitions(load_replay(tmp_path, steps=2000, **settings))
    assert read_config(tmp_path)["replay"]["capacity"] >= 4000
    assert grown.items() <= before.items()
    assert len(grown) >= len(before) - 4  # those that the next step would have evicted
    set_free_bytes(monkeypatch, 2 * 100 * row_bytes)
    shrunk = list_transitions(load_replay(tmp_path, **settings))
    assert shrunk.items() < before.items()
    assert 70 < len(shrunk) <= 100
    assert max(shrunk) == max(before)
    assert "keeping the newest 100 rows" in caplog.text
    assert read_log(drl.train(run_dir=tmp_path, steps=560, **settings))[-1]["step"] == 560
