"""Minari datasets, through Minari's own storage classes. Nothing is downloaded."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from ..errors import UsageError, require
from .batches import ARRAY_SPACES, count_actions, map_arrays, select_rows

if TYPE_CHECKING:
    from .dataset import Dataset

METADATA_KEY = "distrl_torch"
NAME_FIELDS = ("action_names", "observation_names", "observation_categories")
DATASET_ID = re.compile(r"([-\w]{2,}/)*[-\w]+-v\d+")


def get_minari_root() -> Path:
    """The directory of local ids. Minari's own `get_dataset_path` would create it."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets")).resolve()


def read_minari(directory: Path) -> dict[str, Any]:
    """The fields of a `Dataset`, from a dataset's directory or its `data` subdirectory."""
    data_directory = directory / "data" if (directory / "data" / "metadata.json").is_file() else directory
    require(
        (data_directory / "metadata.json").is_file(),
        f"{directory} is not a Minari dataset: it has no data/metadata.json.",
    )
    with _convert_errors(f"read the Minari dataset {directory}"):
        from minari import MinariDataset  # type: ignore[import-untyped, unused-ignore]
        from minari.dataset import minari_storage  # type: ignore[import-untyped, unused-ignore]

        metadata = minari_storage.MinariStorage.read_raw_metadata(data_directory)
        require(
            {"observation_space", "action_space"} <= metadata.keys(),
            f"{directory} does not store its spaces, and Minari would run the code that its env_spec names "
            "to obtain them. If you trust it, load it with Minari and use Dataset.from_arrays.",
        )
        stored = MinariDataset(data_directory)
        episodes = [episode for episode in stored.iterate_episodes() if len(episode)]
        require(episodes, f"The Minari dataset {directory} has no steps.")
        for episode in episodes:
            require(
                not episode.terminations[:-1].any(),
                f"Episode {episode.id} of {directory} continues after its termination at step "
                f"{episode.terminations.argmax()}.",
            )
        fields = {
            name: map_arrays(lambda *arrays: np.concatenate(arrays), *(getattr(e, name) for e in episodes))
            for name in ("observations", "actions", "rewards")
        }
        return fields | {
            "observation_space": stored.observation_space,
            "action_space": stored.action_space,
            "episode_lengths": [len(episode) for episode in episodes],
            "terminated": [episode.terminations[-1] for episode in episodes],
            "action_masks": _read_masks(episodes, stored.action_space, METADATA_KEY not in metadata),
            **{name: metadata.get(METADATA_KEY, {}).get(name) for name in NAME_FIELDS},
        }


def write_minari(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """Write beside `path` and rename. The rename fails if `path` has gained any content meanwhile."""
    directory, root = Path(path).expanduser().resolve(), get_minari_root()
    _require_storable_keys(dataset.observation_space)
    dataset_id = directory.relative_to(root).as_posix() if directory.is_relative_to(root) else directory.name
    if not DATASET_ID.fullmatch(dataset_id):
        dataset_id = re.sub(r"[^-\w]", "_", directory.name) + "-v0"
    with _convert_errors(f"save the dataset to {directory}"):
        import minari
        from minari.dataset import minari_storage

        require(
            not directory.exists() or (directory.is_dir() and not any(directory.iterdir())),
            f"{directory} already exists. Delete it, or save to another path.",
        )
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=directory.parent) as temporary_directory:
            staged = Path(temporary_directory) / "dataset"
            staged.mkdir()
            storage = minari_storage.MinariStorage.new(
                staged / "data", dataset.observation_space, dataset.action_space, jpeg_encoding=False
            )
            names = {name: getattr(dataset, name) for name in NAME_FIELDS}
            storage.update_metadata(
                {"dataset_id": dataset_id, "minari_version": minari.__version__, METADATA_KEY: names}
            )
            storage.update_episodes(_iterate_buffers(dataset))
            staged.rename(directory)


@contextmanager
def _convert_errors(operation: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(
            f'Cannot {operation}. Minari is an extra: pip install ".[minari]" ({error})'
        ) from None
    except (OSError, ValueError, KeyError, TypeError, AssertionError, NotImplementedError) as error:
        raise UsageError(f"Cannot {operation}: {type(error).__name__}: {error}") from error


def _iterate_buffers(dataset: Dataset) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer  # type: ignore[import-untyped, unused-ignore]

    for index, stop in enumerate(np.cumsum(dataset.episode_lengths)):
        start, masks = stop - dataset.episode_lengths[index], dataset.action_masks
        rows, is_last = slice(start + index, stop + index + 1), np.arange(start, stop) == stop - 1
        yield EpisodeBuffer(
            id=index,
            observations=select_rows(dataset.observations, rows),
            actions=dataset.actions[start:stop],
            rewards=dataset.rewards[start:stop],
            terminations=is_last & dataset.terminated[index],
            truncations=is_last & ~dataset.terminated[index],
            infos={} if masks is None else {"action_mask": masks[rows]},
        )


def _read_masks(episodes: list[Any], action_space: Space[Any], reads_observations: bool) -> np.ndarray | None:
    """`action_mask` from `infos` or a Dict observation, if each observation has one flag for each action."""
    masks = []
    for episode in episodes:
        mask = (episode.infos or {}).get("action_mask")
        if mask is None and reads_observations and isinstance(episode.observations, dict):
            mask = episode.observations.get("action_mask")
        if mask is None or not isinstance(action_space, ARRAY_SPACES):
            return None
        if np.shape(mask) != (len(episode) + 1, count_actions(action_space)):
            return None
        masks.append(mask)
    return np.concatenate(masks).astype(bool)


def _require_storable_keys(space: Space[Any]) -> None:
    """HDF5 reads a slash as a path separator, so Minari would write a file that it cannot load."""
    if isinstance(space, spaces.Dict):
        for key, subspace in space.items():
            is_valid = isinstance(key, str) and "/" not in key
            require(is_valid, f"Minari cannot store the observation key {key!r}: use a string without '/'.")
            _require_storable_keys(subspace)
    elif isinstance(space, spaces.Tuple):
        for subspace in space:
            _require_storable_keys(subspace)
