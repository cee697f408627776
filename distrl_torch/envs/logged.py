"""Logged episodes in place of an environment: their encoding, and the inverse."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces

from ..datasets import Dataset
from ..datasets.batches import select_rows
from ..errors import UsageError, require
from .actions import ActionSpec, AnyActionSpec
from .arrays import ArrayPath, ArraySpec
from .base import EnvFactory, VectorEnvOptions
from .batches import ObservationBatch
from .spaces import EnvSpec

MAX_CHUNK_ENTRIES = 2**24


@dataclass(frozen=True)
class NoEnv(EnvFactory):
    """The environment of an agent that has only a dataset."""

    @property
    def name(self) -> str:
        return "dataset"

    def read_spec(self) -> NoReturn:
        raise UsageError(
            "This agent has a dataset and no environment. Estimate its returns with drl.evaluate_offline or "
            "`distrl eval RUN --dataset PATH`, or give it one, as in drl.load(path, env=...)."
        )

    def create_vector_env(self, options: VectorEnvOptions) -> NoReturn:
        self.read_spec()


def read_dataset_spec(dataset: Dataset) -> EnvSpec:
    return EnvSpec.from_spaces(dataset.observation_space, dataset.action_space)


def encode_episodes(dataset: Dataset, spec: EnvSpec) -> Iterator[tuple[str, slice, np.ndarray]]:
    """Parts of the columns of a replay stream. Each row is an observation, with the step that led to it."""
    row_count = dataset.step_count + dataset.episode_count
    stops = np.cumsum(dataset.episode_lengths + 1)
    first, terminated = np.zeros((2, row_count), bool)
    first[stops - dataset.episode_lengths - 1], terminated[stops - 1] = True, dataset.terminated
    try:
        chunk_size = max(MAX_CHUNK_ENTRIES // sum(array.size for array in spec.arrays), 1)
        for start in range(0, row_count, chunk_size):
            rows = slice(start, min(start + chunk_size, row_count))
            for name, stacks in _encode_rows(dataset, spec, rows).items():
                yield name, rows, stacks[:, -1]
        actions = spec.action.encode_actions(dataset.actions, dataset.step_count)
    except UsageError as error:
        raise UsageError(f"The dataset does not fit the agent's spaces. {error}") from None
    rewards = np.sign(dataset.rewards) if spec.clips_rewards else dataset.rewards
    columns = {"first": first, "terminated": terminated}
    for name, values in (("action", actions), ("reward", rewards.astype(np.float32))):
        columns[name] = np.zeros((row_count, *values.shape[1:]), values.dtype)
        columns[name][~first] = values
    columns["action_mask"] = spec.action.encode_masks(dataset.action_masks, row_count)
    columns["action_mask"][~columns["action_mask"].any(1)] = True  # it may be empty at the end of an episode
    yield from ((name, slice(0, row_count), values) for name, values in columns.items())


def select_observations(dataset: Dataset, spec: EnvSpec, rows: Any) -> Any:
    """A batch in the form of `spec`. A table's row of numbers takes the shape of the environment's array."""
    values, array = select_rows(dataset.observations, rows), spec.arrays[0]
    is_row = isinstance(values, np.ndarray) and not array.path and values.shape[1:] == (array.size,)
    return values.reshape(-1, *array.shape) if is_row else values


def _encode_rows(dataset: Dataset, spec: EnvSpec, rows: slice) -> dict[str, np.ndarray]:
    batch = ObservationBatch(spec, select_observations(dataset, spec, rows))
    require(not batch.is_single, "Its observations have another shape.")
    return batch.encode()


def decode_episodes(
    spec: EnvSpec, observations: dict[str, np.ndarray], actions: np.ndarray, **fields: np.ndarray
) -> Dataset:
    """A dataset of encoded `observations` and `actions`, and its other `fields`."""
    values, leaves, masks = {}, {}, observations["action_mask"]
    for component, arrays in spec.component_arrays:
        columns = np.split(
            observations[component.name].reshape(len(masks), -1), np.cumsum([a.size for a in arrays])[:-1], 1
        )
        for array, column in zip(arrays, columns, strict=True):
            require(not array.is_text, f"{array.name} is a text, which a dataset cannot hold.")
            values[array.path] = _decode_array(array, column)
            leaves[array.path] = _build_space(array)
    paths = [array.path for array in spec.arrays]
    return Dataset(
        observation_space=_nest(paths, leaves, functools.partial(spaces.Dict, sort_keys=False), spaces.Tuple),
        action_space=_build_action_space(spec.action),
        observations=_nest(paths, values, dict, tuple),
        actions=spec.action.decode_actions(actions),
        action_masks=None if masks.all() else masks,
        **fields,  # type: ignore[arg-type]
    )


def _decode_array(array: ArraySpec, column: np.ndarray) -> np.ndarray:
    if array.channels_last:
        *stack, height, width, channels = array.shape
        column = np.moveaxis(column.reshape(-1, *stack, channels, height, width), -3, -1)
    return (column + array.starts if array.counts else column).reshape(-1, *array.shape).astype(array.dtype)


def _build_space(array: ArraySpec | ActionSpec) -> gymnasium.Space[Any]:
    """The bounds of a Box are not stored, so they are those of its dtype."""
    if array.counts and not array.shape:
        return spaces.Discrete(array.counts[0], start=array.starts[0])
    dtype: Any = np.dtype(array.dtype)
    if array.counts:
        counts, starts = (np.reshape(values, array.shape) for values in (array.counts, array.starts))
        return spaces.MultiDiscrete(counts, dtype, start=starts)
    if dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, dtype)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return spaces.Box(low, high, array.shape, dtype)


def _build_action_space(action: AnyActionSpec) -> gymnasium.Space[Any]:
    if isinstance(action, ActionSpec):
        require(not action.components, "A dataset cannot hold the actions of a Tuple space.")
        return _build_space(action)
    low, high = action.bounds.reshape(2, *action.shape).astype(action.dtype)
    return spaces.Box(low, high, action.shape, np.dtype(action.dtype).type)


def _nest(
    paths: list[ArrayPath], leaves: dict[ArrayPath, Any], to_dict: Any, to_tuple: Any, depth: int = 0
) -> Any:
    if len(paths[0]) == depth:
        return leaves[paths[0]]
    children = {
        key: _nest([path for path in paths if path[depth] == key], leaves, to_dict, to_tuple, depth + 1)
        for key in dict.fromkeys(path[depth] for path in paths)
    }
    return to_dict(children) if isinstance(paths[0][depth], str) else to_tuple(children.values())
