"""Interchange with the real Minari library."""

import json
import sys

import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from minari.data_collector import EpisodeBuffer

from distrl_torch.datasets import load_dataset
from distrl_torch.errors import UsageError
from tests.datasets.helpers import list_episodes, make_dataset

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

IMAGE_SPACE = spaces.Box(0, 255, (32, 32, 3), np.uint8)
NESTED_SPACE = spaces.Dict(
    [
        ("z", IMAGE_SPACE),
        (
            "a",
            spaces.Tuple(
                [spaces.Discrete(3, start=-1), spaces.Box(-np.inf, np.inf, ()), spaces.MultiBinary(2)]
            ),
        ),
    ]
)


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    return tmp_path / "root"


def sample_batch(space, count):
    batched_space = batch_space(space, count)
    batched_space.seed(0)
    return batched_space.sample()


def write_with_minari(terminations=(False, True)):
    buffers = [
        EpisodeBuffer(
            observations=[0, 1, 2],
            actions=[1, 0],
            rewards=[0.5, 2.0],
            terminations=list(terminations),
            truncations=[False, False],
            infos={"action_mask": np.int8([[0, 1], [1, 1], [0, 0]])},
        ),
        EpisodeBuffer(
            observations=[3, 4],
            actions=[0],
            rewards=[-1],
            terminations=[False],
            truncations=[True],
            infos={"action_mask": np.int8([[1, 0], [0, 1]])},
        ),
    ]
    minari.create_dataset_from_buffers(
        "tests/logs-v0", buffers, observation_space=spaces.Discrete(5), action_space=spaces.Discrete(2)
    )


def test_dataset_written_by_minari_loads(minari_root):
    write_with_minari()
    for source in ("tests/logs-v0", minari_root / "tests/logs-v0", minari_root / "tests/logs-v0/data"):
        dataset = load_dataset(source)
        assert list_episodes(dataset) == [([0, 1, 2], [1, 0], [0.5, 2], True), ([3, 4], [0], [-1], False)]
        assert dataset.action_masks.tolist() == [[0, 1], [1, 1], [0, 0], [1, 0], [0, 1]]
        assert dataset.source == str(source)


def test_minari_loads_saved_images_bit_for_bit(minari_root):
    images = sample_batch(IMAGE_SPACE, 5)
    make_dataset(observation_space=IMAGE_SPACE, observations=images).save(minari_root / "tests/images-v1")
    assert list(minari.list_local_datasets()) == ["tests/images-v1"]
    first, second = stored = minari.load_dataset("tests/images-v1")
    assert (stored.spec.total_steps, stored.observation_space) == (3, IMAGE_SPACE)
    assert (first.observations.tobytes(), second.observations.tobytes()) == (
        images[:3].tobytes(),
        images[3:].tobytes(),
    )
    assert (first.actions.tolist(), second.rewards.tolist()) == ([0, 1], [-1])
    assert (first.terminations.tolist(), first.truncations.tolist()) == ([False, True], [False, False])
    assert (second.terminations.tolist(), second.truncations.tolist()) == ([False], [True])


@pytest.mark.parametrize(
    "space",
    [spaces.Box(-0.1, 0.3, (2,)), spaces.MultiDiscrete([2, 3], start=[-1, 0]), spaces.MultiBinary([2, 2])],
)
def test_round_trip_preserves_nested_observations_and_vector_actions(tmp_path, space):
    dataset = make_dataset(
        observation_space=NESTED_SPACE,
        observations=sample_batch(NESTED_SPACE, 5),
        action_space=space,
        actions=sample_batch(space, 3),
    )
    dataset.save(tmp_path / "my logs")
    loaded = load_dataset(tmp_path / "my logs")
    assert (list_episodes(loaded), loaded.fingerprint) == (list_episodes(dataset), dataset.fingerprint)
    assert minari.MinariDataset(tmp_path / "my logs/data").spec.dataset_id == "my_logs-v0"


def test_round_trip_preserves_names_and_masks(tmp_path):
    names = {
        "action_names": ("é", "up"),
        "observation_names": ("mg/dl",),
        "observation_categories": {"a": ("b",)},
    }
    masks = np.eye(5, 2, dtype=bool)
    make_dataset(action_masks=masks, **names).save(tmp_path)
    loaded = load_dataset(tmp_path)
    assert {key: getattr(loaded, key) for key in names} == names
    assert loaded.action_masks.tolist() == masks.tolist()


def test_save_never_overwrites(tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(UsageError, match="already exists"):
            make_dataset().save(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_failed_save_leaves_no_file(tmp_path, monkeypatch):
    def raise_error(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("h5py.Group.create_dataset", raise_error)
    with pytest.raises(UsageError, match="No space left"):
        make_dataset().save(tmp_path / "logs")
    assert not list(tmp_path.iterdir())


def test_save_rejects_a_key_that_minari_cannot_load(tmp_path):
    dataset = make_dataset(
        observation_space=spaces.Dict({"m/s": spaces.Discrete(2)}), observations={"m/s": [0] * 5}
    )
    with pytest.raises(UsageError, match="'m/s'"):
        dataset.save(tmp_path / "logs")


def test_step_after_a_termination_is_rejected():
    write_with_minari(terminations=(True, False))
    with pytest.raises(UsageError, match="Episode 0 .* at step 0"):
        load_dataset("tests/logs-v0")


def test_dataset_without_spaces_creates_no_environment(tmp_path):
    make_dataset().save(tmp_path)
    path = tmp_path / "data/metadata.json"
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "action_space"})
    )
    with pytest.raises(UsageError, match="does not store its spaces"):
        load_dataset(tmp_path)


def test_corrupt_or_absent_dataset_is_reported(tmp_path, minari_root):
    with pytest.raises(UsageError, match="minari download tests/absent-v0"):
        load_dataset("tests/absent-v0")
    assert not minari_root.exists()
    with pytest.raises(UsageError, match="not a Minari dataset"):
        load_dataset(tmp_path)
    make_dataset().save(tmp_path)
    (tmp_path / "data/main_data.hdf5").write_text("text")
    with pytest.raises(UsageError, match="Cannot read"):
        load_dataset(tmp_path)


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(UsageError, match=r"\.\[minari\]"):
        make_dataset().save(tmp_path / "logs")
