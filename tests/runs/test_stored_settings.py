"""With `run_dir` naming an existing run, omitted keys keep their stored values."""

import functools
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import distrl_torch as drl
from distrl_torch import checkpoint
from distrl_torch.config import defaults
from tests.runs.helpers import read_config, read_files, read_summary, update_config
from tests.support import SMALL_SETTINGS, call_distrl, format_overrides, get_weights, make_image_env

pytestmark = pytest.mark.usefixtures("working_directory")

SETTINGS = SMALL_SETTINGS | {"steps": 80, "eval.episodes": 0}
RUN = Path("run")
ERRORS = drl.UsageError, SystemExit


def train_from_cli(trust=False, **settings):
    call_distrl("train", *format_overrides(settings), *["--trust"] * trust)


@pytest.fixture(params=[drl.train, train_from_cli], ids=["python", "cli"])
def train(request, monkeypatch):
    monkeypatch.setattr("distrl_torch.cli.training._report_result", lambda _: None)  # plotting is slow
    return functools.partial(request.param, run_dir=RUN)


def assert_extended(stored):
    assert read_config(RUN) == stored | {"steps": 160}
    assert read_summary(RUN)["steps"] == 160


def test_omitted_keys_ignore_changed_defaults(train, tmp_path, monkeypatch):
    train(**SETTINGS, seed=3)
    stored, conf = read_config(RUN), shutil.copytree(defaults.CONF_DIRECTORY, tmp_path / "conf")
    for name, old, new in (
        ("config.yaml", "gamma: 0.99", "gamma: 0.5"),
        ("config.yaml", "head: quantile", "head: expectile"),
        ("family/vector.yaml", "n_step: ", "n_step: 1"),
    ):
        (conf / name).write_text((conf / name).read_text().replace(old, new))
    monkeypatch.setattr(defaults, "CONF_DIRECTORY", conf)
    monkeypatch.setattr("distrl_torch.cli.training.CONF_DIRECTORY", conf)
    monkeypatch.setattr(defaults, "_compose_with_hydra", defaults._compose_with_hydra.__wrapped__)
    train(steps=160)
    assert_extended(stored)
    train(**SETTINGS, run_dir="new")
    config = read_config(Path("new"))
    assert [key for key in ("gamma", "head", "n_step") if config[key] == stored[key]] == []


@pytest.mark.parametrize(
    ("option", "arguments"),
    [
        ({"risk": "cvar"}, {"risk.alpha": 0.25}),
        ({"head": "categorical"}, {"head.size": 11}),
        ({"head": "moment"}, {"head.size": 3}),
        ({"preset": "qr_dqn"}, {"head.size": 8, "optimizer.lr": 0.01}),
        ({"preset": "none"}, {"gamma": 0.5}),
    ],
    ids=str,
)
def test_repeated_option_keeps_stored_arguments(train, option, arguments):
    train(**SETTINGS | option | arguments)
    stored = read_config(RUN)
    assert arguments.items() <= dict(defaults.flatten_config(stored)).items()
    train(steps=160, **option)
    assert_extended(stored)


@pytest.mark.parametrize(
    ("given", "difference"),
    [
        ({"gamma": 0.5}, "gamma: 0.9 stored, 0.5 now"),
        ({"gamma": 0.99}, "gamma: 0.9 stored, 0.99 now"),
        ({"risk": "cvar", "risk.alpha": 0.1}, "risk.alpha: 0.25 stored, 0.1 now"),
        ({"risk": "mean"}, "risk._target_: '.*CVaR' stored, '.*Mean' now"),
        ({"head": "quantile"}, "head._target_: '.*Expectiles' stored, '.*Quantiles' now"),
        ({"preset": "c51"}, "head._target_: '.*Expectiles' stored, '.*Categorical' now"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_differing_key_is_rejected(train, given, difference):
    drl.train("distrl/Coin-v0", "expectile", risk=drl.CVaR(0.25), gamma=0.9, run_dir=RUN, **SETTINGS)
    before = read_files(RUN)
    with pytest.raises(ERRORS, match=difference) as error:
        train(steps=160, **given)
    assert "env.id" not in str(error.value)
    assert read_files(RUN) == before


@pytest.mark.parametrize(("stored", "given"), [("mean", "moment"), ("moment", "mean")])
def test_options_of_one_class_are_distinguished(train, stored, given):
    drl.train(head=stored, run_dir=RUN, **SETTINGS)
    with pytest.raises(ERRORS, match="head.size: . stored"):
        train(steps=160, head=given)


def test_experiment_file_gives_only_its_own_keys():
    path = Path("conf/experiment/first.yaml")
    path.parent.mkdir(parents=True)
    path.write_text("# @package _global_\ndefaults:\n  - override /head: moment\ngamma: 0.9\n")
    command = "train", "--config-dir", "conf", "+experiment=first", f"run_dir={RUN}"
    call_distrl(*command, *format_overrides(SETTINGS), "seed=3")
    stored = read_config(RUN)
    call_distrl(*command, "steps=160")
    assert_extended(stored)
    path.write_text(path.read_text().replace("0.9", "0.99"))
    with pytest.raises(SystemExit, match="gamma: 0.9 stored, 0.99 now"):
        call_distrl(*command, "steps=240")


@pytest.mark.parametrize(
    "component",
    [
        {"risk": {"_target_": "untrusted.Mean"}},
        {"env": {"_target_": "distrl_torch.Gym", "id": "untrusted:CartPole-v1", "kwargs": {}}},
    ],
    ids=["risk", "env"],
)
def test_stored_code_is_imported_only_with_trust(train, component):
    Path("untrusted.py").write_text("from distrl_torch import Mean\n")
    drl.train(run_dir=RUN, **SETTINGS)
    update_config(RUN, **component)
    for given in ({}, {"preset": "c51"}, {"label": "untrusted.Mean"}):
        with pytest.raises(ERRORS, match="--trust or trust=True"):
            train(steps=160, **given)
    assert "untrusted" not in sys.modules
    Path("untrusted.py").write_text("import distrl_torch as drl\nclass Mean(drl.Mean): pass\n")
    train(steps=160, trust=True)
    assert read_summary(RUN)["steps"] == 160


def test_stored_config_cannot_grant_trust(train):
    Path("untrusted.py").write_text("from distrl_torch import Mean\n")
    drl.train(run_dir=RUN, **SETTINGS)
    update_config(RUN, trust=True, risk={"_target_": "untrusted.Mean"})
    with pytest.raises(ERRORS, match="trust"):
        train(steps=160)
    assert "untrusted" not in sys.modules


def test_stored_values_are_not_interpolated(train, monkeypatch):
    monkeypatch.setenv("DISTRL_TEST_VALUE", "interpolated")
    drl.train(run_dir=RUN, label="${oc.env:DISTRL_TEST_VALUE}", **SETTINGS)
    train(steps=160)
    assert read_config(RUN)["label"] == "${oc.env:DISTRL_TEST_VALUE}"


def test_config_without_newer_settings_loads_resumes_and_is_found(train):
    run_dir = drl.train(root="runs", **SETTINGS)
    stored, weights = read_config(run_dir), get_weights(drl.load(run_dir))
    run_dir = run_dir.rename(run_dir.with_name(run_dir.name[:-8] + "01234567"))  # the hash had fewer keys
    config = yaml.safe_load((run_dir / "config.yaml").read_text())
    contents = checkpoint.read_file(run_dir / checkpoint.STATE_PATH)
    for older in (config, contents["config"]):
        del older["cut_traces"], older["target"]["blend"], older["head"]["huber"], older["preset"]
    (run_dir / "config.yaml").write_text(yaml.safe_dump(config))
    checkpoint.write_file(run_dir / checkpoint.STATE_PATH, contents)

    assert get_weights(drl.load(run_dir)).equal(weights)
    train(root="runs", run_dir="null" if train.func is train_from_cli else None, **SETTINGS)
    assert list(Path("runs").iterdir()) == [run_dir]
    run_dir.rename(RUN)
    train(steps=160)
    assert_extended(stored | {"run_dir": str(RUN)})


@pytest.mark.parametrize(
    ("arguments", "unused", "used"),
    [
        ({"risk": "static_cvar"}, {"cut_traces": False}, {"cut_traces": True}),
        ({"env": "FrozenLake-v1", "policy": [[0.25] * 4] * 16}, {"cut_traces": False}, {"cut_traces": True}),
        ({"target.munchausen": True}, {"target.double": True}, {"target.double": False}),
    ],
    ids=["static_cvar", "fixed_policy", "munchausen"],
)
def test_config_holds_used_value_and_run_with_unused_value_is_found(arguments, unused, used):
    run_dir = drl.train(**SETTINGS | arguments | unused)
    stored = read_config(run_dir)
    assert used.items() <= dict(defaults.flatten_config(stored)).items()
    run_dir = run_dir.rename(run_dir.with_name(run_dir.name[:-8] + "01234567"))
    update_config(run_dir, **defaults.merge_configs(stored, defaults.nest_dotted_keys(unused)))
    assert drl.train(**SETTINGS | arguments | unused) == run_dir
    assert read_summary(drl.train(run_dir=run_dir, steps=160))["steps"] == 160


def test_resume_keeps_encoding_of_checkpoint():
    drl.train(make_image_env, run_dir=RUN, **SETTINGS)
    contents = checkpoint.read_file(RUN / checkpoint.STATE_PATH)
    contents["env_spec"]["observation"]["max_value"] = 10.0
    checkpoint.write_file(RUN / checkpoint.STATE_PATH, contents)
    drl.train(make_image_env, run_dir=RUN, steps=88)
    assert drl.load(RUN).config.spec.observation.max_value == 10.0
