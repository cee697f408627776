"""Validation, arrays, fingerprints and derived datasets."""

import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from distrl_torch.datasets import Dataset
from distrl_torch.errors import UsageError
from tests.datasets.helpers import compute_expected_episodes, list_episodes, make_dataset, make_logs

ROOT = Path(__file__).parents[2]
MASKS = [[1, 0], [1, 1], [0, 0], [0, 1], [1, 0]]


def make_from_arrays(**arguments):
    defaults = {
        "observations": [0.0, 1.0, 2.0],
        "actions": [0, 1, 0],
        "rewards": [1, 2, 3],
        "terminations": [0, 0, 1],
        "truncations": [0, 0, 0],
    }
    return Dataset.from_arrays(**defaults | arguments)


def test_from_arrays_matches_plain_python():
    for seed in range(30):
        logs = make_logs(random.Random(seed))
        for rows in logs[:-1]:
            rows[-1][4] |= not rows[-1][3]
        columns = map(list, zip(*(row for rows in logs for row in rows), strict=True))
        assert list_episodes(Dataset.from_arrays(*columns)) == compute_expected_episodes(logs), seed


def test_next_observations_keep_every_step_and_split_at_discontinuities():
    for seed in range(30):
        generator, expected, rows = random.Random(seed), [], []
        for index in range(generator.randint(1, 6)):
            length, terminated, truncated = generator.randint(1, 4), *generator.choices([False, True], k=2)
            # Only the second entry of an observation shows the discontinuity.
            observations = [{"a": 0, "b": [0.0, 10.0 * index + step]} for step in range(length + 1)]
            actions, rewards = generator.choices(range(3), k=length), generator.choices(range(9), k=length)
            expected.append((observations, actions, rewards, terminated))
            for step in range(length):
                flags = (terminated, truncated) if step == length - 1 else (False, False)
                rows.append(
                    (observations[step], actions[step], rewards[step], *flags, observations[step + 1])
                )
        current, *others, following = zip(*rows, strict=True)
        current, following = (
            {key: [row[key] for row in batch] for key in "ab"} for batch in (current, following)
        )
        assert list_episodes(Dataset.from_arrays(current, *others, following)) == expected, seed


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([1, 3, 2], spaces.Discrete(4)),
        ([[-1], [1], [0]], spaces.Discrete(3, start=-1)),
        ([True, False, True], spaces.Discrete(2)),
        (np.array([0, 255, 1], np.uint8), spaces.Discrete(256)),
        ([[1, -2], [2, 0], [1, 0]], spaces.MultiDiscrete([3, 3], start=[0, -2])),
        (np.eye(3, dtype=bool), spaces.MultiBinary(3)),
        ([-2.0, 2.0, 0.0], spaces.Box(-2, 2, (1,), np.float64)),
        (np.float32([[0, 5], [1, 6], [0, 7]]), spaces.Box(np.float32([0, 5]), np.float32([1, 7]))),
    ],
)
def test_action_space_is_inferred(actions, expected):
    dataset = make_from_arrays(actions=actions)
    assert dataset.action_space == expected
    assert dataset.actions.shape == (3, *expected.shape)


@pytest.mark.parametrize(
    ("observations", "following", "expected"),
    [
        ([0, 1, 2], [1, 2, 5], spaces.Discrete(6)),
        ([0, 1, 2], [1, 2, 2.5], spaces.Box(-np.inf, np.inf, (1,), np.float64)),
        (np.int32([0, 1, 10**6]), None, spaces.Box(-(2**31), 2**31 - 1, (1,), np.int32)),
        (np.zeros((3, 4, 4, 3), np.uint8), None, spaces.Box(0, 255, (4, 4, 3), np.uint8)),
        (
            ([0, 1, 2], np.eye(3, dtype=bool)),
            None,
            spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (3,), bool)]),
        ),
    ],
)
def test_observation_space_is_inferred(observations, following, expected):
    assert (
        make_from_arrays(observations=observations, next_observations=following).observation_space == expected
    )


@pytest.mark.parametrize(
    ("make", "fields", "message"),
    [
        (make_dataset, {"rewards": [0, np.nan, 0]}, "rewards[1] is nan"),
        (make_dataset, {"rewards": [0, None, 0]}, "rewards[1] is None"),
        (make_dataset, {"rewards": np.ma.array([0, 0, 0], mask=[0, 0, 1])}, "rewards[2] is --"),
        (make_dataset, {"actions": [0, 2, 1]}, "actions[1] is 2; it must be in Discrete(2)"),
        (make_dataset, {"actions": [0, 0.5, 1]}, "actions[1] is 0.5"),
        (make_dataset, {"action_space": spaces.Box(0.5, 1, (1,))}, "actions[0, 0] is 0.0"),
        (make_dataset, {"action_space": spaces.Text(3)}, "action_space must be"),
        (make_dataset, {"observations": [[0]] * 3}, "observations has shape (3, 1); expected (5, 1)"),
        (make_dataset, {"observations": [[1e300]] * 5}, "representable as float32"),
        (make_dataset, {"observation_space": spaces.Discrete(6)}, "observations[4] is 7"),
        (make_dataset, {"observation_space": spaces.Dict(a=spaces.Discrete(9))}, "keys ['a']"),
        (make_dataset, {"episode_lengths": [3, 0]}, "episode_lengths[1] is 0"),
        (make_dataset, {"action_masks": np.ones((3, 2))}, "expected (5, 2)"),
        (make_dataset, {"action_names": ("a",)}, "action_names has 1 names"),
        (make_from_arrays, {"terminations": [0, 2, 1]}, "terminations[1] is 2"),
        (make_from_arrays, {"observations": [[0], [1, 2], [3]]}, "rectangular"),
        (make_from_arrays, {"next_observations": [1, np.inf, 2]}, "next_observations[1] is inf"),
        (make_from_arrays, {"observations": {"a": [0, 1, 2]}, "next_observations": {}}, "entries of"),
        (make_from_arrays, {"terminations": [0, 0, 0], "truncations": [1, 1, 1]}, "no transition"),
        (make_from_arrays, {"rewards": []}, "rewards is empty"),
    ],
)
def test_invalid_arrays_are_rejected(make, fields, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        make(**fields)


def test_from_arrays_copies_its_input_and_is_read_only():
    observations, rewards = np.arange(3.0), np.ones(3)
    dataset = make_from_arrays(observations=observations, rewards=rewards)
    observations[:] = rewards[:] = 9
    assert list_episodes(dataset) == [([[0], [1], [2], [2]], [0, 1, 0], [1, 1, 1], True)]
    with pytest.raises(ValueError, match="read-only"):
        dataset.observations[0] = 1
    assert repr(dataset) == "Dataset(1 episodes, 3 steps, observations Box(1,), actions Discrete(2))"


def test_fingerprint_depends_on_each_array_and_space():
    changes = [
        {},
        {"observation_space": spaces.Box(-9, 8, (1,))},
        {"action_space": spaces.Discrete(3)},
        {"observations": [[0], [1], [2], [5], [8]]},
        {"actions": [0, 1, 0]},
        {"rewards": [0.5, 1e-300, -1]},
        {"episode_lengths": [1, 2]},
        {"terminated": [True, True]},
        {"action_masks": MASKS},
    ]
    assert len({make_dataset(**change).fingerprint for change in changes}) == len(changes)


def test_fingerprint_ignores_layout_and_batch_size(monkeypatch):
    expected = make_dataset(action_masks=MASKS).fingerprint
    monkeypatch.setattr("distrl_torch.datasets.dataset.MAX_BATCH_BYTES", 8)
    dataset = make_dataset(
        action_masks=np.asfortranarray(MASKS, bool),
        rewards=np.array([-1, -0.0, 0.5])[::-1],
        actions=np.array([0, 1, 1], ">i2"),
        source="logs.csv",
    )
    assert pickle.loads(pickle.dumps(dataset)).fingerprint == dataset.fingerprint == expected


def test_other_process_has_the_same_fingerprint_and_imports_no_heavy_library():
    code = (
        "import sys; from tests.datasets.helpers import make_dataset; "
        "print(make_dataset().fingerprint, *{'torch', 'polars', 'minari'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert output.split() == [make_dataset().fingerprint]


@pytest.mark.parametrize("batch_bytes", [1, 2**26])
def test_relabel_rewards_pairs_observations_within_episodes(monkeypatch, batch_bytes):
    monkeypatch.setattr("distrl_torch.datasets.dataset.MAX_BATCH_BYTES", batch_bytes)
    dataset = make_dataset(source="logs.csv")
    relabeled = dataset.relabel_rewards(
        lambda first, action, second: 100 * first[:, 0] + 10 * second[:, 0] + action
    )
    assert relabeled.rewards.tolist() == [10, 121, 571]
    assert (dataset.rewards.tolist(), relabeled.source) == ([0.5, 0, -1], None)
    with pytest.raises(UsageError, match="function.* has shape"):
        dataset.relabel_rewards(lambda *_: np.zeros(7))


@pytest.mark.parametrize(
    ("indices", "expected"), [([1, 0, 1], [1, 0, 1]), (-1, [1]), (slice(1), [0]), ([False, True], [1])]
)
def test_select_episodes_matches_list_indexing(indices, expected):
    dataset = make_dataset(action_masks=MASKS, source="logs.csv")
    selected = dataset.select_episodes(indices)
    assert list_episodes(selected) == [list_episodes(dataset)[index] for index in expected]
    assert selected.action_masks.tolist() == [row for i in expected for row in (MASKS[:3], MASKS[3:])[i]]
    assert selected.source is None


@pytest.mark.parametrize("indices", [[2], [], [0.5]])
def test_select_episodes_rejects_invalid_indices(indices):
    with pytest.raises(UsageError, match="indices"):
        make_dataset().select_episodes(indices)
