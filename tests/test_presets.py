"""Each preset against its source's configuration, and the suites' jobs."""

import re

import pytest
import yaml

import distrl_torch as drl
from distrl_torch.cli import training
from distrl_torch.config import defaults
from tests.support import PRESETS, ROOT, call_distrl, make_small_agent

# Model-transcribed from the files named below.
COMMON = {
    "steps": 200 * 250_000,
    "gamma": 0.99,
    "num_envs": 1,
    "batch_size": 32,
    "update_every": 4,
    "n_step": 1,
    "target.double": False,
    "target.munchausen": False,
    "optimizer.final_lr_ratio": 1,
    "explore.epsilon": 0.01,
    "replay.capacity": 10**6,
    "replay.priority": 0,
    "network.hidden": 512,
    "network.dueling": False,
    "network.noisy": False,
    "eval.epsilon": 0.001,
}
COLUMNS = (
    *("warmup_steps", "target.every", "explore.steps"),
    *("optimizer.lr", "optimizer.eps", "optimizer.max_norm", "head.size"),
)
ROWS = {
    # DQN Zoo's run_atari.py files (Quan and Ostrovski 2020), which count frames.
    "c51": (50_000, 40_000 / 4, 0.02 * 200e6 / 4, 2.5e-4, 0.01 / 32, 10, 51),
    "qr_dqn": (50_000, 40_000 / 4, 0.02 * 200e6 / 4, 5e-5, 0.01 / 32, 10, 201),
    "er_dqn": (50_000, 40_000 / 4, 0.02 * 200e6 / 4, 5e-5, 0.01 / 32, 10, 11),
    "iqn": (20_000, 40_000 / 4, 0.02 * 200e6 / 4, 5e-5, 0.01 / 32, None, 64),
    "rainbow": (20_000, 32_000 / 4, 0, 2.5e-4 / 4, 0.005 / 32, 10, 51),
    # Dopamine's jax/agents/dqn/configs/dqn.gin and labs/atari_100k/configs/DER.gin (Castro et al. 2018).
    "dqn": (20_000, 8_000, 250_000, 6.25e-5, 1.5e-4, None, 1),
    "der": (1_600, 2_000, 2_000, 1e-4, 1.5e-4, None, 51),
    # The authors' fqf.gin, mmd_atari.gin, munchausen_rl/configs/atari.gin, and BTR's agent and arguments.
    "fqf": (50_000, 10_000, 10**6, 5e-5, 3.125e-4, None, 32),
    "mmd_dqn": (50_000, 10_000, 10**6, 5e-5, 3.125e-4, None, 200),
    "m_iqn": (20_000, 8_000, 250_000, 5e-5, 3.125e-4, None, 64),
    "btr": (200_000, 500 * 64, 2 * 10**6, 1e-4, 0.005 / 256, 10, 8),
}
SUPPORT, HUBER = {"head.low": -10, "head.high": 10}, {"head.huber": 1}
NOISY = {"network.dueling": True, "network.noisy": True}
RAINBOW = SUPPORT | NOISY | {"target.double": True, "replay.priority": 0.5, "network.noise_scale": 0.1}
OTHER_VALUES = {
    "c51": SUPPORT,
    "qr_dqn": HUBER,
    "iqn": HUBER | {"head.cosines": 64},
    "fqf": HUBER,
    "m_iqn": HUBER | {"target.munchausen": True, "target.bonus_network": "target"},
    "rainbow": RAINBOW
    | {
        "n_step": 3,
        "explore.epsilon": 0,
        "eval.epsilon": 0,
        "replay.correction": 0.4,
        "replay.final_correction": 1,
    },
    "der": RAINBOW
    | {"steps": 100_000, "n_step": 10, "update_every": 1, "eval.episodes": 100}
    | {"replay.correction": 0.5, "replay.final_correction": 0.5},
    "btr": NOISY
    | HUBER
    | {"num_envs": 64, "update_every": 64, "batch_size": 256, "gamma": 0.997, "n_step": 3, "head.cosines": 64}
    | {
        "replay.capacity": 2**20,
        "replay.priority": 0.2,
        "replay.correction": 0.2,
        "replay.final_correction": 0.2,
    }
    | {"target.munchausen": True, "target.bonus_network": "online"}
    | {"replay.priority_source": "td_error", "network.noise_scale": 0.5},
}


def read_departures(name):
    text = (defaults.CONF_DIRECTORY / "preset" / f"{name}.yaml").read_text()
    return set(re.findall(r"^# - ([\w. ]+):", text, re.MULTILINE))


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_matches_its_source_or_states_each_departure(preset):
    source = COMMON | dict(zip(COLUMNS, ROWS[preset], strict=True)) | OTHER_VALUES.get(preset, {})
    actual = dict(defaults.flatten_config(defaults.compose_defaults(preset)))
    departures = {key for key in source if actual[key] != pytest.approx(source[key])}
    assert departures - read_departures("shared/zoo") == read_departures(preset) & source.keys()


def test_noise_scale_initializes_the_noisy_layers():
    layer = make_small_agent(preset="rainbow").critic.head.advantage.output
    for noise in (layer.weight_noise, layer.bias_noise):
        assert noise.unique().tolist() == pytest.approx([0.1 / 16**0.5])


@pytest.mark.parametrize(("suite", "game_count"), [("atari5", 5), ("atari57", 57), ("atari100k", 26)])
def test_suite_lists_distinct_games_with_human_scores(suite, game_count):
    games = defaults.read_option("suite", suite)["hydra"]["sweeper"]["params"]["++env.game"].split(", ")
    scores = yaml.safe_load((ROOT / "distrl_torch/report/atari_scores.yaml").read_text())
    assert len(games) == len(scores.keys() & games) == game_count


@pytest.fixture
def jobs(monkeypatch, working_directory):
    """The configs of the jobs that `distrl train` starts. None of them trains."""
    configs = []
    monkeypatch.setattr("distrl_torch.runs.train", lambda **given: configs.append(given))
    monkeypatch.setattr(training, "_report_result", lambda *_: None)
    return configs


def test_suite_is_crossed_with_seeds(jobs):
    call_distrl("train", "-m", "+suite=atari5", "seed=0,1", "replay.capacity=1000")
    assert [(job["env"]["game"], job["env"]["protocol"], job["seed"]) for job in jobs] == [
        (game, "sticky", seed)
        for game in ("battle_zone", "double_dunk", "name_this_game", "phoenix", "qbert")
        for seed in (0, 1)
    ]


def test_suite_overrides_preset_and_command_line_overrides_suite(jobs):
    call_distrl("train", "+suite=atari100k", "preset=rainbow", "env.game=pong,boxing", "replay.capacity=1000")
    assert [(job["env"]["game"], job["env"]["protocol"], job["steps"]) for job in jobs] == [
        ("pong", "noop", 100_000),
        ("boxing", "noop", 100_000),
    ]
    assert (jobs[0]["eval"]["episodes"], jobs[0]["label"]) == (100, "rainbow")


def test_large_preset_trains_with_the_default_head_and_unbiased_priorities():
    settings = {"num_envs": 2, "batch_size": 2, "update_every": 2, "warmup_steps": 8, "replay.capacity": 100}
    agent = drl.Agent(drl.Atari("pong"), preset="large", **settings).learn(12)
    assert (agent.config.head, type(agent.config.encoder)) == (drl.Quantiles(), drl.Impala)
    assert agent.settings.replay.correction == 1
    assert agent.state.counters.updates == 2
