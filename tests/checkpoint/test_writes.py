"""Checkpoints are bounded, atomic, verified and written in the background."""

import errno
import os
import threading

import pytest
import torch

import distrl_torch as drl
from distrl_torch import checkpoint
from distrl_torch.checkpoint import shards
from distrl_torch.runs.run import Run
from tests.runs.helpers import assert_same_run, read_files, train_run, train_until_killed

TIMEOUT_SECONDS = 30


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    return train_run(tmp_path_factory.mktemp("uninterrupted"))


def test_shards_hold_little_more_than_replay_capacity(tmp_path):
    paths = train_run(tmp_path, steps=2400, num_envs=8).glob("checkpoint/replay-*")
    row_count = sum(len(checkpoint.read_file(path)["columns"]["frames"]) for path in paths)
    storage_rows = 8 * (300 // 8 + 3)  # each stream also holds a frame stack and the next step's two rows
    assert 300 <= row_count <= storage_rows + 2 * (300 // 16)


@pytest.mark.parametrize("write_count", [0, 1, 3, 11, 30])
def test_full_disk_preserves_last_checkpoint(write_count, uninterrupted_run, tmp_path, monkeypatch):
    train_until_killed(240, tmp_path)
    remaining_writes, save = iter(range(write_count)), torch.save

    def save_until_full(contents, file):
        if next(remaining_writes, None) is None:
            file.write(b"partial")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(contents, file)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_until_full)
        with pytest.raises(drl.DistRLError, match="No space left"):
            train_run(tmp_path)
    assert_same_run(train_run(tmp_path), uninterrupted_run)


@pytest.mark.parametrize("truncate", [False, True])
def test_corrupt_state_is_named_in_error(truncate, tmp_path):
    path = train_run(tmp_path, steps=160) / checkpoint.STATE_PATH
    data = bytearray(path.read_bytes())
    data[150] ^= 1
    path.write_bytes(data[: len(data) // 2] if truncate else data)
    with pytest.raises(drl.UsageError, match=f"{path.name} is corrupt"):
        train_run(tmp_path)


def test_blocked_write_saves_requested_state_while_training_continues(tmp_path, monkeypatch):
    """The write of step 160 is blocked until step 560, when the replay has overwritten all of its rows."""
    settings = {"replay.priority": 0.5, "risk": "static_cvar", "checkpoint.every": 0}
    run_dir, unblocked, wait_results = tmp_path / "blocked", threading.Event(), []
    handle_due_events, save = Run.handle_due_events, torch.save

    def save_when_unblocked(contents, file):
        wait_results.append(unblocked.wait(TIMEOUT_SECONDS))
        unblocked.set()
        save(contents, file)

    def handle_events_and_save_once(run):
        handle_due_events(run)
        if run.agent.steps == 160:
            run.save_checkpoint()
        elif run.agent.steps == 560:
            assert not run.directory.state_path.exists()
            unblocked.set()

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_when_unblocked)
        patch.setattr(Run, "handle_due_events", handle_events_and_save_once)
        train_until_killed(640, run_dir, **settings)
    assert set(wait_results) == {True}
    assert drl.load(run_dir).steps == 160
    assert_same_run(train_run(run_dir, **settings), train_run(tmp_path / "uninterrupted", **settings))


def test_failed_shard_write_does_not_commit_state(tmp_path, monkeypatch):
    """Only one write fails, and only after `state.pt` is queued."""
    before = read_files(train_run(tmp_path, steps=160) / "checkpoint")
    queued, save_checkpoint = threading.Event(), Run.save_checkpoint

    def fail_once(path, contents):
        queued.wait(TIMEOUT_SECONDS)
        raise drl.DistRLError("simulated write error")

    def save_and_notify(run):
        save_checkpoint(run)
        queued.set()

    writes = iter([fail_once])
    monkeypatch.setattr(shards, "write_file", lambda *args: next(writes, checkpoint.write_file)(*args))
    monkeypatch.setattr(Run, "save_checkpoint", save_and_notify)
    with pytest.raises(drl.DistRLError, match="simulated write error"):
        train_run(tmp_path, steps=320)
    assert read_files(tmp_path / "checkpoint") == before
