"""Defaults, presets and validation, from Python and from Hydra."""

import sys

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra

import distrl_torch as drl
from distrl_torch.cli import training
from distrl_torch.cli.overrides import read_arguments
from distrl_torch.config import defaults
from distrl_torch.config.resolver import resolve_config
from distrl_torch.runs.directory import hash_identity
from tests.support import PRESETS, SMALL_SETTINGS

BEFORE_PRIORITIES = (
    "replay.priority=0 replay.correction=0.4 replay.capacity=1e6 target.double=true explore.steps=50000"
    " n_step=5 target.every=2000"
)
EARLIER_ENV_KEYS = {"_target_", "id", "kwargs", "game", "protocol"}
"""A new argument changes the hash. Its earlier runs are found by comparing their configs."""
LATER_SETTINGS = {
    "target": {"bonus_network", "ensemble", "truncation", "entropy"},
    "explore": {"noise"},
    "optimizer": {"decay_steps", "average", "weight_decay"},
    "replay": {"priority_source", "final_correction"},
    "network": {"noise_scale", "anchor_mean", "depth", "critics"},
}
LATER_SECTIONS = {"algorithm", "actor", "cem", "dataset", "memory", "offline", "prediction"}
"""So does a new setting."""
UNCUT_MINATAR = "env=minatar cut_traces=false"


def resolve_overrides(*overrides):
    with hydra.initialize_config_dir(str(defaults.CONF_DIRECTORY), version_base="1.3"):
        arguments = read_arguments(hydra.compose("config", list(overrides)), "config", overrides)
    preset = arguments.pop("preset")
    return resolve_config(arguments, preset)


@pytest.mark.parametrize("preset", ["none", *PRESETS])
def test_python_and_hydra_agree(preset):
    assert resolve_overrides("env=atari", f"preset={preset}") == resolve_config(
        {"env": "ALE/Pong-v5"}, preset
    )


def test_qr_dqn_has_published_settings():
    config, _ = resolve_overrides("env=atari", "preset=qr_dqn")
    settings, optimizer, network = config.settings, config.settings.optimizer, config.settings.network
    assert config.head == drl.Quantiles(200, huber=1.0, spacing="even")
    assert (settings.batch_size, settings.update_every, settings.n_step) == (32, 4, 1)
    assert (settings.target.every, settings.target.double) == (10_000, False)
    assert (optimizer.lr, optimizer.eps) == (5e-5, 3.125e-4)
    assert (network.hidden, network.precision) == (512, "float32")


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_use_published_encoder_without_augmentation(preset):
    config, _ = resolve_config({"env": "ALE/Pong-v5"}, preset)
    assert type(config.encoder) is (drl.Impala if preset == "btr" else drl.Nature)
    assert not config.settings.network.shift


@pytest.mark.parametrize(
    ("overrides", "expected_hash"),
    [
        ("env=atari preset=qr_dqn", "ae15b932"),
        (f"env=atari {BEFORE_PRIORITIES} encoder=nature network.shift=0 optimizer.lr=2.5e-4", "f9759970"),
        (f"env=atari {BEFORE_PRIORITIES} encoder=contrast optimizer.lr=1.5e-4", "a6e2bd0b"),
        (f"env=atari {BEFORE_PRIORITIES} optimizer.lr=1.5e-4", "6953f7e3"),
        (f"{UNCUT_MINATAR} n_step=3 target.every=2000 explore.steps=null network.dueling=false", "4646d7dc"),
        (UNCUT_MINATAR, "87d610d8"),
        ("env=cartpole explore.steps=null explore.epsilon=0.1 cut_traces=true", "6a136911"),
    ],
)
def test_identity_hash_matches_earlier_releases(overrides, expected_hash):
    config, run_settings = resolve_overrides(*overrides.split())
    values = config.to_dict() | run_settings.model_dump(mode="json")
    values["env"] = {key: value for key, value in values["env"].items() if key in EARLIER_ENV_KEYS}
    for section, keys in LATER_SETTINGS.items():
        values[section] = {key: value for key, value in values[section].items() if key not in keys}
    assert hash_identity({key: values[key] for key in values.keys() - LATER_SECTIONS}) == expected_hash


def test_given_keys_override_preset():
    config, run_settings = resolve_overrides("preset=qr_dqn", "head=expectile", "batch_size=7", "steps=1e6")
    assert (config.head, config.settings.batch_size, run_settings.steps) == (drl.Expectiles(), 7, 10**6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batchsize": 1}, "Did you mean 'batch_size'"),
        ({"replay": {"capacty": 1}}, "Did you mean 'replay.capacity'"),
        ({"lr": 1}, "Did you mean 'optimizer.lr'"),
        ({"learning_rate": 1}, "Did you mean 'optimizer.lr'"),
        ({"buffer_size": 1}, "Did you mean 'replay.capacity'"),
        ({"learning_starts": 1}, "Did you mean 'warmup_steps'"),
        ({"policy_kwargs": {"n_quantiles": 5}}, "Did you mean 'head.size'"),
        ({"gamma": 1.5}, "gamma=1.5"),
        ({"gamma": float("nan")}, "gamma=nan"),
        ({"batch_size": 2.5}, "batch_size=2.5"),
        ({"num_envs": 10**9}, "less than or equal to 4096"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"device": "cuda:99"}, "CUDA device"),
        ({"preset": "rainbo"}, "Did you mean 'rainbow'"),
        ({"head": "quantiles"}, "Did you mean 'quantile'"),
        ({"head": drl.Quantiles}, "must be a sketch"),
        ({"head": {"_target_": "distrl_torch.Quantiles", "sise": 3}}, "Did you mean 'head.size'"),
        ({"head": "mean", "risk": drl.CVaR(0.1)}, "needs a distribution"),
        ({"preset": "m_iqn", "risk": drl.CVaR(0.1)}, "Munchausen"),
        ({"network.shift": 4}, "not images"),
        ({"head": drl.Categorical(), "head.size": 11}, "`head.size` cannot modify the given `head`"),
        ({"env.kwargs.x": 1}, "`env.kwargs.x` cannot modify the given `env`"),
        ({"steps": 5}, "agent.learn"),
        (
            {"head": drl.Quantiles(10_000), "network.hidden": 16_384, "encoder": drl.MLP(16_384)},
            "limit is 500,000,000",
        ),
        ({"replay.capacity": 10**12}, "Lower it to"),
        ({"replay.capacity": 10}, "at least 96"),
    ],
)
def test_invalid_settings_raise_usage_error(settings, message):
    with pytest.raises(drl.UsageError, match=message):
        drl.Agent("CartPole-v1", **settings).learn(1)


def test_num_envs_follows_max_instances(monkeypatch):
    for count in (12, 3):
        monkeypatch.setattr(drl.Gym, "max_instances", count)
        assert resolve_config({}, None)[0].settings.num_envs == count
    with pytest.raises(drl.UsageError, match="num_envs=4, but `env` has only 3"):
        resolve_config({"num_envs": 4}, None)


def test_dotted_key_modifies_named_option():
    config, _ = resolve_config({"head": "categorical", "head.size": 11}, None)
    assert config.head == drl.Categorical(11)


def test_python_api_works_inside_another_hydra_application(working_directory, monkeypatch):
    (working_directory / "config.yaml").write_text("discount: 0.5\n")
    monkeypatch.setattr(sys, "argv", ["application", "hydra/job_logging=none", "hydra/hydra_logging=none"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    training._patch_hydra()  # no Hydra 1.3 application starts on Python 3.14 without it
    defaults._compose_with_hydra.cache_clear()

    @hydra.main(config_path=str(working_directory), config_name="config", version_base="1.3")
    def run_application(config):
        instance = GlobalHydra.instance().hydra
        drl.train(preset="c51", gamma=config.discount, run_dir="run", steps=80, **SMALL_SETTINGS)
        drl.train(run_dir="run", steps=160)
        assert GlobalHydra.instance().hydra is instance
        assert hydra.compose("config") == {"discount": 0.5}

    run_application()
    agent = drl.load("run")
    assert (agent.steps, agent.settings.gamma, type(agent.config.head)) == (160, 0.5, drl.Categorical)
