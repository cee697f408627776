"""The name, the lock and the protection of a run directory."""

import pytest

import distrl_torch as drl
from distrl_torch.runs.directory import RunDirectory
from tests.runs.helpers import read_files, read_log, read_summary, train_run, train_until_killed
from tests.support import ScriptedEnv


def test_finished_run_is_unchanged_until_steps_increase(tmp_path):
    run_dir = train_run(None, root=tmp_path)
    before = read_files(run_dir)
    assert train_run(None, root=tmp_path, **{"eval.episodes": 5, "device": "cpu"}) == run_dir
    assert read_files(run_dir) == before
    assert train_run(None, root=tmp_path, steps=880) != run_dir
    summary = read_summary(train_run(run_dir, steps=1600))
    assert (summary["steps"], summary["updates"], summary["batch_size"]) == (1600, (1600 - 64) // 16, 16)
    assert [row["step"] for row in read_log(run_dir)] == list(range(80, 1601, 80))


def test_existing_directory_is_never_overwritten(tmp_path):
    before = read_files(run_dir := train_run(tmp_path / "run"))
    with pytest.raises(drl.UsageError, match="gamma: 0.99 stored, 0.5 now"):
        train_run(run_dir, gamma=0.5)
    with RunDirectory(run_dir).acquire_lock(), pytest.raises(drl.UsageError, match="Another process"):
        train_run(run_dir, steps=900)
    assert read_files(run_dir) == before
    (tmp_path / "metrics.jsonl").write_text("unrelated")
    with pytest.raises(drl.UsageError, match="belongs to no run"):
        train_run(tmp_path)


def test_unserializable_env_requires_run_dir(tmp_path):
    with pytest.raises(drl.UsageError, match="run_dir"):
        drl.train(lambda: ScriptedEnv(), root=tmp_path)


@pytest.mark.parametrize("name", ["error.txt", "eval.json", "best.pt", "curves.png"])
def test_new_run_does_not_replace_users_file(name, tmp_path):
    (tmp_path / name).write_text("unrelated")
    with pytest.raises(drl.UsageError, match=f"{name} exists and belongs to no run"):
        train_run(tmp_path)


def test_only_files_that_run_wrote_are_removed(tmp_path):
    directory = train_run(tmp_path, steps=160) / "checkpoint"
    shard = next(directory.glob("replay-*"))
    orphans = directory / "replay-9000-9001.pt", directory / ".replay-9001-9002.pt.partial"
    for path in orphans:
        path.write_bytes(shard.read_bytes())
    users_files = [directory / name for name in ("best-step-200.pt", "replay-1-2.pt", "frames-0-9.pt")]
    for path in users_files:
        path.write_bytes((directory / "state.pt").read_bytes())
    train_run(tmp_path)
    assert [path.exists() for path in (shard, *orphans, *users_files)] == [False] * 3 + [True] * 3


def test_interrupted_extension_has_one_status(tmp_path):
    directory = RunDirectory(train_run(None, root=tmp_path, steps=160))
    assert directory.read_status() == "finished"
    train_until_killed(400, directory.path, steps=480)
    assert directory.read_status() == "unfinished"
    assert train_run(None, root=tmp_path, steps=160) == directory.path
    assert (directory.read_status(), directory.read_summary()["steps"]) == ("finished", 480)
    directory.error_path.write_text("EnvError")
    assert directory.read_status() == "failed"
