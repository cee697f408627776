"""wandb is offline or mocked in every test."""

import shutil
import types

import pytest
import wandb

import distrl_torch as drl
from distrl_torch.config.schema import Logger
from distrl_torch.runs.wandb_logger import require_login
from tests.runs.helpers import read_summary, train_run, train_until_killed


def test_wandb_errors_do_not_stop_training(tmp_path, monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("unavailable")

    run = types.SimpleNamespace(log=raise_error, finish=raise_error, define_metric=raise_error)
    for name, init in (("a", raise_error), ("b", lambda **_: run)):
        monkeypatch.setattr("wandb.init", init)
        assert read_summary(train_run(tmp_path / name, logger="wandb"))["steps"] == 800


def test_missing_api_key_raises_before_run_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "missing"))
    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("wandb.init", lambda **_: pytest.fail("wandb.init must not be called."))
    with pytest.raises(drl.UsageError, match="wandb login"):
        train_run(tmp_path / "run", logger="wandb")
    assert not (tmp_path / "run").exists()


def test_resumed_run_logs_every_row_under_one_id(tmp_path, monkeypatch):
    calls, log = [], wandb.Run.log

    def record_call(run, row):
        calls.append(((run.id, run.config["head"]["size"]), row))
        log(run, row)

    monkeypatch.setattr(wandb.Run, "log", record_call)
    for steps in (160, 320):
        train_run(tmp_path, logger="wandb", steps=steps)
    identities, rows = zip(*calls, strict=True)
    assert [row["step"] for row in rows] == [80, 160, 240, 320]
    assert len(set(identities)) == 1
    assert isinstance(rows[-1]["eval_returns"], wandb.Histogram)
    assert list(tmp_path.glob("wandb/offline-run-*/*.wandb"))


@pytest.fixture
def finished_runs(monkeypatch):
    """The id and the exit code of each mocked wandb run."""
    records = []

    def init(**arguments):
        return types.SimpleNamespace(
            log=lambda _: None,
            define_metric=lambda *_, **__: None,
            finish=lambda exit_code=0: records.append((arguments["id"], exit_code)),
        )

    monkeypatch.setattr("wandb.init", init)
    return records


def test_crash_is_reported_and_id_lasts_as_long_as_directory(finished_runs, tmp_path, monkeypatch):
    run_dir, settings = tmp_path / "run", {"logger": "wandb", "steps": 160, "eval.episodes": 0}
    train_until_killed(80, run_dir, **settings)
    with monkeypatch.context() as patch:  # as when a release adds a setting
        patch.setattr("distrl_torch.runs.wandb_logger.hash_identity", lambda *_: "01234567")
        train_run(run_dir, **settings)
    shutil.rmtree(run_dir)
    train_run(run_dir, **settings)
    (crashed, resumed, repeated), exit_codes = zip(*finished_runs, strict=True)
    assert exit_codes == (1, 0, 0)
    assert crashed == resumed != repeated


def test_run_of_earlier_release_keeps_its_id(finished_runs, tmp_path):
    (train_run(tmp_path, steps=80) / "wandb/run-20260101_120000-0123456789abcdef").mkdir(parents=True)
    train_run(tmp_path, logger="wandb", steps=160)
    assert finished_runs == [("0123456789abcdef", 0)]


def test_netrc_entry_with_port_is_accepted(tmp_path, monkeypatch):
    """`require_login` only reads files."""
    (tmp_path / "netrc").write_text(f"machine wandb.invalid:8080 login user password {'0' * 40}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WANDB_BASE_URL", "http://wandb.invalid:8080")
    require_login(Logger(name="wandb"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://wandb.invalid:9090")
    with pytest.raises(drl.UsageError, match="wandb login"):
        require_login(Logger(name="wandb"))
