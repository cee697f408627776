import json
import signal

import pytest
import torch

import distrl_torch as drl
from distrl_torch.runs.run import Run
from tests.runs.helpers import RUN_SETTINGS, SimulatedKill, read_log
from tests.support import call_distrl, format_overrides, get_weights

SETTINGS = RUN_SETTINGS | {"env": "distrl/Betting-v0", "risk": "static_cvar", "seed": 4, "num_seeds": 3}


def assert_same_runs(paths, expected_paths):
    for path, expected in zip(paths, expected_paths, strict=True):
        assert torch.equal(get_weights(drl.load(path)), get_weights(drl.load(expected)))
        assert read_log(path) == read_log(expected)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return drl.train(**SETTINGS, root=tmp_path_factory.mktemp("runs"))


def test_each_seed_has_the_directory_of_a_single_run(finished):
    assert [drl.load(path).settings.seed for path in finished] == [4, 5, 6]
    assert len({str(read_log(path)) for path in finished}) == 3
    log = read_log(finished[1])
    assert drl.train(**SETTINGS | {"seed": 5, "num_seeds": None}, root=finished[0].parent) == finished[1]
    assert read_log(finished[1]) == log


def test_interrupted_seeds_resume_bit_for_bit(finished, tmp_path):
    def interrupt(agent, metrics):
        if agent.settings.seed == 5 and metrics["step"] >= SETTINGS["steps"] // 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        drl.train(**SETTINGS, root=tmp_path, callback=interrupt)
    assert not list(tmp_path.glob("*/summary.json"))
    assert_same_runs(drl.train(**SETTINGS, root=tmp_path), finished)


def test_seeds_that_are_killed_between_their_checkpoints_catch_up(finished, tmp_path, monkeypatch):
    save_checkpoint = Run.save_checkpoint

    def save_or_raise(run, blocking=False):
        if run.agent.settings.seed == 6 and run.saved_at:
            raise SimulatedKill
        save_checkpoint(run, blocking=True)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "save_checkpoint", save_or_raise)
        with pytest.raises(SimulatedKill):
            drl.train(**SETTINGS, root=tmp_path)
    assert len({drl.load(path).steps for path in tmp_path.iterdir()}) == 2
    for path, expected in zip(drl.train(**SETTINGS, root=tmp_path), finished, strict=True):
        assert [row["step"] for row in read_log(path)] == [row["step"] for row in read_log(expected)]
        assert torch.allclose(get_weights(drl.load(path)), get_weights(drl.load(expected)), atol=0.02)


def test_callback_stops_one_seed(tmp_path):
    paths = drl.train(**SETTINGS, root=tmp_path, callback=lambda agent, _: agent.settings.seed != 5)
    assert [drl.load(path).steps == SETTINGS["steps"] for path in paths] == [True, False, True]


def test_diverged_seed_does_not_stop_the_others(tmp_path):
    def corrupt(agent, _):
        if agent.settings.seed == 5:
            agent.state.critic.head.output.weight.data.fill_(torch.nan)

    with pytest.raises(drl.DivergenceError):
        drl.train(**SETTINGS | {"risk": "mean"}, root=tmp_path, callback=corrupt)
    assert ["seed5" in path.parent.name for path in tmp_path.glob("*/error.txt")] == [True]
    assert len(list(tmp_path.glob("*/summary.json"))) == 2


def test_command_trains_seeds_in_a_sweep(tmp_path):
    overrides = format_overrides(RUN_SETTINGS | {"root": tmp_path, "steps": 128})
    call_distrl("train", "-m", "num_seeds=2", "seed=0,2", *overrides)
    assert [json.loads(path.read_text())["steps"] for path in tmp_path.glob("*/summary.json")] == [128] * 4
    assert len(list(tmp_path.glob("*/curves.png"))) == 4
    with pytest.raises(SystemExit, match="Another job also uses"):
        call_distrl("train", "-m", "num_seeds=2", "seed=8,9", *overrides)


def test_null_trains_one_seed(tmp_path):
    call_distrl("train", "num_seeds=null", *format_overrides(RUN_SETTINGS | {"root": tmp_path, "steps": 128}))
    assert len(list(tmp_path.glob("*/curves.png"))) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"run_dir": "run"}, "give `root` in place of `run_dir`"),
        ({"num_seeds": 0}, "num_seeds=0"),
    ],
)
def test_invalid_arguments_are_rejected(settings, message, tmp_path):
    with pytest.raises(drl.UsageError, match=message):
        drl.train(**SETTINGS | settings, root=tmp_path)
    assert not list(tmp_path.iterdir())


def test_replays_must_fit_together(tmp_path, monkeypatch):
    monkeypatch.setattr(drl.hardware, "get_free_bytes", lambda _: 25_000)
    with pytest.raises(drl.UsageError, match="Lower num_seeds"):
        drl.train(**SETTINGS, root=tmp_path)
