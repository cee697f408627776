"""Agents and runs that earlier code wrote.

Each case of a fixture has a run directory, `agent.pt` (except Atari) and `expected.json`. Release 0.4.0 wrote
`format-1.tar.xz`, whose `expected.json` also lists every transition of its replay.
"""

import json
import shutil
import tarfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch import checkpoint
from distrl_torch.config.defaults import flatten_config
from tests.runs.helpers import (
    SimulatedKill,
    assert_same_run,
    load_replay,
    read_config,
    read_files,
    read_log,
    read_summary,
)
from tests.support import ROOT, assert_close, call_distrl

COMMON_ARGUMENTS = {
    "env": "CartPole-v1",
    "head": drl.Quantiles(4),
    "encoder": drl.MLP(4),
    "steps": 240,
    "num_envs": 2,
    "batch_size": 8,
    "warmup_steps": 64,
    "n_step": 2,
    "target.every": 32,
    "optimizer.lr": 0.02,
    "replay.capacity": 2000,
    "network.hidden": 8,
    # The defaults of release 0.4.0 that have changed since.
    "optimizer.decay_steps": None,
    "optimizer.average": 0,
    "network.anchor_mean": False,
    "explore.steps": None,
}
VECTOR_ARGUMENTS = {"cut_traces": True, "explore.epsilon": 0.1}
"""Likewise, for the cases with vector observations and no preset."""
FORMAT_1_ARGUMENTS = {
    "categorical": {"head": drl.Categorical(11)},
    "quantile": {"replay.capacity": 100},
    "expectile": {"head": drl.Expectiles(5)},
    "moment": {"head": drl.Moments(3)},
    "mean": {"head": "mean"},
    "iqn": {"head": drl.IQN(4, cosines=4)},
    "fqf": {"head": drl.FQF(4, cosines=4)},
    "mmd": {"head": drl.MMD(4)},
    "static_cvar": {"env": "distrl/Betting-v0", "risk": drl.StaticCVaR(0.5)},
    "priorities_and_noise": {
        "head": drl.Categorical(11),
        "preset": "rainbow",
        "update_every": 4,
        "explore.steps": 0,
        "network.noise_scale": 0.5,
        "replay.capacity": 100,
    },
    "fixed_policy": {"env": "FrozenLake-v1", "policy": np.tile([0.5, 0.5, 0, 0], (16, 1))},
    "without_replay": {},
    "atari": {
        "env": "ALE/Breakout-v5",
        "encoder": drl.SmallConv(1),
        "network": {"hidden": 1, "dueling": False, "layer_norm": False, "precision": "float32"},
        "optimizer.lr": 1e-3,
        "explore.steps": 30_000,
        "replay.capacity": 120,
        "steps": 480,
    },
}
FORMAT_1_CASES = [f"format-1/{name}" for name in FORMAT_1_ARGUMENTS]
FORMAT_2_CASE = "format-2/static_cvar_with_priorities"
PRIORITIES_CASE = "format-1/priorities_and_noise"


@pytest.fixture(scope="module")
def extracted_fixtures(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fixtures")
    for name in ("format-1", "format-2"):
        with tarfile.open(ROOT / f"tests/fixtures/{name}.tar.xz") as archive:
            archive.extractall(directory / name, filter="data")
    return directory


@pytest.fixture
def run_dir(case, extracted_fixtures, tmp_path):
    """The run directory within a copy of `case`."""
    (path,) = shutil.copytree(extracted_fixtures / case, tmp_path / "case").glob("*/config.yaml")
    return path.parent


@pytest.fixture
def expected(run_dir):
    return json.loads((run_dir.parent / "expected.json").read_text())


def read_transitions(run_dir):
    """Open the run, which migrates it, and list its transitions as `expected.json` does."""
    replay = load_replay(run_dir)
    sampler = replay.sampler
    indices = replay.storage.list_indices(sampler.start.tolist(), sampler.stop.tolist())
    indices = indices[~replay.storage.read("first", indices)]
    batch = replay.gather(indices, torch.ones(len(indices)))
    has_priorities = hasattr(sampler, "priorities")
    columns = (
        (indices // replay.storage.length).tolist(),
        [zlib.crc32(frames.numpy().tobytes()) for frames in batch.observation["frames"]],
        batch.action.tolist(),
        batch.reward[:, 0].tolist(),
        batch.discount[:, 0].tolist(),
        [zlib.crc32(frames.numpy().tobytes()) for frames in batch.next_observation["frames"][:, 0]],
        sampler.priorities.view(-1)[indices].tolist() if has_priorities else [None] * len(indices),
    )
    return Counter(zip(*columns, strict=True))


def assert_replay_is_migrated(run_dir, expected):
    old = Counter(tuple(transition.values()) for transition in expected["transitions"])
    new = read_transitions(run_dir)
    assert not old - new
    assert (new - old).total() <= 2  # in each stream, an episode's end may complete one more n-step window


def list_checkpoint_prefixes(run_dir):
    return {path.name.partition("-")[0] for path in (run_dir / "checkpoint").iterdir()}


@pytest.mark.parametrize("case", [*FORMAT_1_CASES, FORMAT_2_CASE])
def test_load_reproduces_predictions_and_changes_no_file(run_dir, expected):
    before, observation = read_files(run_dir.parent), expected["observation"]
    for path in (run_dir, *run_dir.parent.glob("agent.pt")):
        agent = drl.load(path, device="cpu")
        returns = agent.returns(np.full((4, 84, 84), 90, np.uint8) if observation is None else observation)
        assert_close(returns.mean(), expected["mean"], rtol=1e-4)
        if expected["std"]:
            assert_close(returns.std(), expected["std"], rtol=1e-4)
        assert agent.state.counters.updates == expected["updates"]
    assert read_files(run_dir.parent) == before


@pytest.mark.parametrize("case", [case for case in FORMAT_1_CASES if "without_replay" not in case])
def test_migration_preserves_transitions_and_priorities(run_dir, expected):
    assert_replay_is_migrated(run_dir, expected)


@pytest.mark.parametrize("case", [*FORMAT_1_CASES, FORMAT_2_CASE])
def test_run_resumes_with_its_replay_and_log(case, run_dir, expected):
    config, old_rows = read_config(run_dir), read_log(run_dir)
    (run_dir / "checkpoint/notes-1-2.pt").write_text("the user's file")
    drl.train(run_dir=run_dir, steps=config["steps"] + 160)
    has_replay, rows = "without_replay" not in case, read_log(run_dir)
    learning_steps = config["steps"] + 160 - config["warmup_steps"] * (1 if has_replay else 2)
    assert read_summary(run_dir)["updates"] == learning_steps // config["update_every"] > expected["updates"]
    assert rows[:-2] == old_rows
    assert rows[-2].get("episodes_truncated_by_resume") == (2 if "atari" in case else None)
    assert list_checkpoint_prefixes(run_dir) == {"state.pt", "notes", *["replay"] * has_replay}
    assert checkpoint.read_file(run_dir / checkpoint.STATE_PATH)["format"] == checkpoint.FORMAT


@pytest.mark.parametrize("case", [PRIORITIES_CASE])
@pytest.mark.parametrize(
    ("method", "pattern"),
    [("replace", ".replay-*"), ("replace", ".state.*"), ("unlink", "links-*"), ("replace", ".config.*")],
)
def test_interrupted_migration_loses_nothing(method, pattern, run_dir, expected, tmp_path, monkeypatch):
    uninterrupted, original = shutil.copytree(run_dir, tmp_path / "uninterrupted"), getattr(Path, method)

    def raise_at_pattern(path, *args, **kwargs):
        if path.match(pattern):
            raise SimulatedKill
        return original(path, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, method, raise_at_pattern)
        with pytest.raises(SimulatedKill):
            drl.train(run_dir=run_dir, steps=320)
    assert_replay_is_migrated(run_dir, expected)
    assert list_checkpoint_prefixes(run_dir) == {"state.pt", "replay"}
    assert_same_run(*(drl.train(run_dir=path, steps=320) for path in (run_dir, uninterrupted)))


@pytest.mark.parametrize("case", FORMAT_1_CASES)
def test_original_arguments_find_format_1_directory(case, run_dir):
    arguments = COMMON_ARGUMENTS | FORMAT_1_ARGUMENTS[case.removeprefix("format-1/")]
    if "preset" not in arguments and "atari" not in case:
        arguments |= VECTOR_ARGUMENTS
    assert drl.train(root=run_dir.parent, **arguments) == run_dir


@pytest.mark.parametrize(("case", "preset"), [(PRIORITIES_CASE, "rainbow"), ("format-1/mmd", "none")])
def test_cli_extends_format_1_run_given_its_preset(run_dir, preset):
    call_distrl("train", f"run_dir={run_dir}", f"preset={preset}", "steps=320")
    assert read_summary(run_dir)["steps"] == 320


@pytest.mark.parametrize("case", [FORMAT_2_CASE])
def test_stored_keys_match_format_2_fixture(run_dir):
    """A renamed, added or removed key needs a new format and a migration.

    New settings, and new fields of the spec that have defaults, need neither.
    """

    def read_keys():
        contents = checkpoint.read_file(run_dir / checkpoint.STATE_PATH)
        shard = checkpoint.read_file(next(run_dir.glob("checkpoint/replay-*")))
        setting_keys = set(dict(flatten_config({key: contents.pop(key) for key in ("config", "env_spec")})))
        contents["state"]["collector"]["env_snapshot"] = None  # its form depends on the environment
        return setting_keys, set(dict(flatten_config(contents | shard)))

    old_setting_keys, old_state_keys = read_keys()
    drl.train(run_dir=run_dir, steps=480)  # it evicts every stored shard
    setting_keys, state_keys = read_keys()
    assert state_keys == old_state_keys
    assert setting_keys >= old_setting_keys - {"env_spec.action.path"}  # always empty, and never read


def test_newer_format_is_rejected(tmp_path):
    torch.save({"format": checkpoint.FORMAT + 1}, tmp_path / "agent.pt")
    with pytest.raises(drl.UsageError, match="Upgrade"):
        drl.load(tmp_path / "agent.pt")
