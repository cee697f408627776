"""An immutable collection of logged episodes."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..errors import UsageError, format_suggestion, require
from .batches import (
    ARRAY_SPACES,
    cast_array,
    cast_batch,
    convert_array,
    count_actions,
    describe_space,
    infer_action_space,
    infer_observation_space,
    list_arrays,
    require_entries,
    select_rows,
)
from .episodes import concatenate_ranges, join_transitions, split_episodes
from .minari_format import write_minari

type Columns = Mapping[str, str | Sequence[str]]

MAX_BATCH_BYTES = 2**26
"""Bounds the temporary copies of hashing and relabeling."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Concatenated episodes, each with `T` steps and `T + 1` observations.

    The constructor validates the arrays and keeps read-only views of them, so do not modify the originals.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    observations: Any
    """`[step_count + episode_count, ...]`: an array, or nested dicts and tuples of arrays."""
    actions: np.ndarray
    rewards: np.ndarray
    episode_lengths: np.ndarray
    terminated: np.ndarray
    """`[episode_count]`. False means truncated or unfinished."""
    action_masks: np.ndarray | None = None
    """`[step_count + episode_count, A]`."""
    action_names: tuple[str, ...] | None = None
    observation_names: tuple[str, ...] | None = None
    source: str | None = None
    """The absolute path or Minari id that it was loaded from. None if it was derived or built from arrays."""
    columns: Columns | None = None
    observation_categories: Mapping[str, tuple[str, ...]] | None = None
    """For each text column of a table's observation, the name of each index."""

    def __post_init__(self) -> None:
        assign = partial(object.__setattr__, self)
        episode_count = len(convert_array("episode_lengths", self.episode_lengths))
        require(episode_count, "A dataset needs at least one episode, and episode_lengths is empty.")
        lengths = cast_array("episode_lengths", self.episode_lengths, (episode_count,), np.int64)
        require_entries("episode_lengths", lengths, lengths > 0, "at least 1")
        require(
            isinstance(self.action_space, ARRAY_SPACES),
            f"action_space must be Box, Discrete, MultiDiscrete or MultiBinary, not {self.action_space}.",
        )
        step_count, action_count = int(lengths.sum()), count_actions(self.action_space)
        row_count = step_count + episode_count
        assign("episode_lengths", lengths)
        assign(
            "observations", cast_batch("observations", self.observations, self.observation_space, row_count)
        )
        assign("actions", cast_batch("actions", self.actions, self.action_space, step_count, checks_box=True))
        assign("rewards", cast_array("rewards", self.rewards, (step_count,), np.float64))
        assign("terminated", cast_array("terminated", self.terminated, (episode_count,), bool))
        if self.action_masks is not None:
            require(action_count, f"action_masks needs discrete actions, not {self.action_space}.")
            assign(
                "action_masks", cast_array("action_masks", self.action_masks, (row_count, action_count), bool)
            )
        if (names := self.action_names) is not None:
            require(
                len(names) == action_count, f"action_names has {len(names)} names for {self.action_space}."
            )
            assign("action_names", tuple(names))
        if self.observation_names is not None:
            assign("observation_names", tuple(self.observation_names))
        if (categories := self.observation_categories) is not None:
            assign("observation_categories", {name: tuple(values) for name, values in categories.items()})

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any,
        terminations: Any,
        truncations: Any,
        next_observations: Any = None,
        *,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
    ) -> Dataset:
        """Copy one row for each step, in time order. Spaces that are not given are inferred.

        Without `next_observations`, the last row of an episode that does not terminate is its final
        observation, and that row's transition is dropped.
        """
        row_count = len(convert_array("rewards", rewards))
        require(row_count, "A dataset needs at least one step, and rewards is empty.")
        rewards = cast_array("rewards", rewards, (row_count,), np.float64)
        terminations = cast_array("terminations", terminations, (row_count,), bool)
        is_last = terminations | cast_array("truncations", truncations, (row_count,), bool)
        is_last[-1] = True
        if action_space is None:
            actions = convert_array("actions", actions)
            require(actions.size, f"actions has shape {actions.shape}; expected {row_count} rows.")
            action_space = infer_action_space(actions)
        if observation_space is None:
            batches = [observations] if next_observations is None else [observations, next_observations]
            observation_space = infer_observation_space(*batches)
        actions = cast_batch("actions", actions, action_space, row_count, checks_box=True)
        observations = cast_batch("observations", observations, observation_space, row_count)
        if next_observations is None:
            episodes = split_episodes(is_last, terminations)
            observations = select_rows(observations, episodes.observation_rows)
        else:
            following = cast_batch("next_observations", next_observations, observation_space, row_count)
            observations, episodes = join_transitions(observations, following, is_last, terminations)
        steps = select_rows((actions, rewards), episodes.step_rows)
        return cls(
            observation_space,
            action_space,
            observations,
            steps[0],
            steps[1],
            episodes.lengths,
            episodes.terminated,
        )

    @property
    def step_count(self) -> int:
        return len(self.rewards)

    @property
    def episode_count(self) -> int:
        return len(self.episode_lengths)

    @cached_property
    def fingerprint(self) -> str:
        """16 hexadecimal digits that identify the spaces and arrays. Names and the source are excluded."""
        header = [describe_space(self.observation_space), describe_space(self.action_space)]
        digest = hashlib.sha256(json.dumps([header, self.step_count, self.episode_count]).encode())
        masks = () if self.action_masks is None else self.action_masks
        contents = self.observations, self.actions, self.rewards, self.episode_lengths, self.terminated, masks
        for array in list_arrays(contents):
            for batch in _split_batches(len(array), array.nbytes):
                # Adding 0 converts -0.0 to 0.0.
                digest.update(
                    np.ascontiguousarray(array[batch] + 0 if array.dtype.kind == "f" else array[batch])
                )
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        return (
            f"Dataset({self.episode_count:,} episodes, {self.step_count:,} steps, "
            f"observations {_format_space(self.observation_space)}, "
            f"actions {_format_space(self.action_space)})"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a lossless Minari dataset to `path`, a new or empty directory."""
        write_minari(self, path)

    def relabel_rewards(self, function: Callable[[Any, np.ndarray, Any], Any]) -> Dataset:
        """A dataset with the rewards of `function(observations, actions, next_observations)` on batches."""
        rows = np.arange(self.step_count) + np.repeat(np.arange(self.episode_count), self.episode_lengths)
        rewards, byte_count = [], sum(array.nbytes for array in list_arrays(self.observations))
        for batch in _split_batches(self.step_count, byte_count):
            current, following = (select_rows(self.observations, rows[batch] + offset) for offset in (0, 1))
            values = function(current, self.actions[batch].copy(), following)
            rewards.append(cast_array("function(...)", values, rows[batch].shape, np.float64).copy())
        return replace(self, rewards=np.concatenate(rewards), source=None, columns=None)

    def select_episodes(self, indices: Any) -> Dataset:
        """A dataset of the episodes at `indices`: integers, which may repeat, a slice or a boolean mask."""
        try:
            indices = np.arange(self.episode_count)[list(indices) if isinstance(indices, tuple) else indices]
        except IndexError as error:
            raise UsageError(f"indices must select from {self.episode_count:,} episodes: {error}") from None
        indices = np.ravel(indices)
        require(len(indices), "indices selects no episode.")
        lengths = self.episode_lengths[indices]
        starts = np.cumsum(self.episode_lengths)[indices] - lengths
        steps, rows = concatenate_ranges(starts, lengths), concatenate_ranges(starts + indices, lengths + 1)
        return replace(
            self,
            observations=select_rows(self.observations, rows),
            actions=self.actions[steps],
            rewards=self.rewards[steps],
            episode_lengths=lengths,
            terminated=self.terminated[indices],
            action_masks=None if self.action_masks is None else self.action_masks[rows],
            source=None,
            columns=None,
        )

    def encode_observation(self, row: Mapping[str, Any]) -> Any:
        """One element of `observation_space`, from values by column name. Other keys are ignored."""
        require(self.observation_names, "encode_observation needs a dataset that was loaded from a table.")
        values, categories = [], self.observation_categories or {}
        for name in self.observation_names or ():
            require(name in row, f"row has no key {name!r}. {format_suggestion(name, row.keys())}")
            if name in categories and row[name] not in categories[name]:
                suggestion = format_suggestion(str(row[name]), categories[name])
                raise UsageError(f"{row[name]!r} is not a category of column {name!r}. {suggestion}")
            values.append([categories[name].index(row[name]) if name in categories else row[name]])
        batch = tuple(values) if categories else [[value for (value,) in values]]
        return select_rows(cast_batch("row", batch, self.observation_space, 1), 0)


def _split_batches(row_count: int, byte_count: int) -> list[slice]:
    batch_size = max(1, row_count * MAX_BATCH_BYTES // max(byte_count, 1))
    return [slice(start, start + batch_size) for start in range(0, row_count, batch_size)]


def _format_space(space: Space[Any]) -> str:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return f"{type(space).__name__} of {len(space)}"
    return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)
