"""Discrete action spaces to indices, as plain data that a checkpoint can hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces

from ..errors import UsageError, require
from .box_actions import BoxActionSpec

MAX_ACTIONS = 10_000


@dataclass(frozen=True)
class ActionSpec:
    """Entry `i` of a flattened action takes `counts[i]` values from `starts[i]`. Indices are row-major."""

    shape: tuple[int, ...]
    dtype: str
    starts: tuple[int, ...]
    counts: tuple[int, ...]
    components: tuple[ActionSpec, ...] = ()
    """The subspaces of a Tuple action, whose entries are concatenated."""

    @classmethod
    def from_space(cls, space: Space[Any]) -> ActionSpec:
        match space:
            case spaces.Discrete():
                spec = cls((), "int64", (int(space.start),), (int(space.n),))
            case spaces.MultiDiscrete():
                starts, counts = (tuple(array.ravel().tolist()) for array in (space.start, space.nvec))
                spec = cls(space.shape, str(space.dtype), starts, counts)
            case spaces.MultiBinary():
                size = math.prod(space.shape)
                spec = cls(space.shape, str(space.dtype), (0,) * size, (2,) * size)
            case spaces.Tuple() if space.spaces:
                components = tuple(map(cls.from_space, space.spaces))
                starts = tuple(start for component in components for start in component.starts)
                counts = tuple(count for component in components for count in component.counts)
                spec = cls((len(counts),), "int64", starts, counts, components)
            case _:
                raise UsageError(
                    f"The action space {space} is not supported: it must be a Box, or else Discrete, "
                    "MultiDiscrete, MultiBinary or a Tuple of those three."
                )
        count = math.prod(spec.counts)
        require(count <= MAX_ACTIONS, f"There are {count:,} actions; the limit is {MAX_ACTIONS:,}.")
        return spec

    @property
    def encoding(self) -> tuple[tuple[int, ...], str]:
        """The shape and the dtype of an encoded action."""
        return (), "int64"

    @property
    def signature(self) -> Any:
        """Equal for equal spaces."""
        return self.shape, self.starts, self.counts

    @cached_property
    def table(self) -> np.ndarray:
        """The environment's action for each index. A Tuple action is one flat row."""
        grid = np.indices(self.counts).reshape(len(self.counts), -1).T
        return (grid + self.starts).reshape(-1, *self.shape).astype(self.dtype)

    @property
    def count(self) -> int:
        return len(self.table)

    def decode_action(self, index: int) -> Any:
        if self.components:
            indices = np.unravel_index(index, [component.count for component in self.components])
            return tuple(map(ActionSpec.decode_action, self.components, map(int, indices)))
        return self.table[index].copy() if self.shape else index + self.starts[0]

    def decode_actions(self, indices: np.ndarray) -> Any:
        """A batch, as a Gymnasium vector environment takes it."""
        if self.components:
            columns = np.unravel_index(indices, [component.count for component in self.components])
            return tuple(map(ActionSpec.decode_actions, self.components, columns))
        return self.table[indices]

    def encode_action(self, action: Any) -> int:
        return int(self.encode_actions(flatten_action(action), 1)[0])

    def encode_actions(self, actions: Any, count: int) -> np.ndarray:
        """`[count]`, from `count` actions, or from one. A Tuple action is one flat row."""
        values = np.column_stack(actions) if isinstance(actions, tuple) and count > 1 else np.asarray(actions)
        require(
            values.dtype.kind in "biuf" and values.size == count * len(self.counts),
            f"Expected {count} action(s) of shape {self.shape}: {actions} is outside the action space.",
        )
        codes = values.reshape(count, -1) - self.starts
        is_inside = ((codes >= 0) & (codes < self.counts) & (codes % 1 == 0)).all(1)
        outlier = values.reshape(count, *self.shape)[is_inside.argmin()]
        require(is_inside.all(), f"The action {outlier} is outside the action space.")
        return np.asarray(np.ravel_multi_index(tuple(codes.astype(int).T), self.counts))

    def is_allowed(self, index: Any, mask: np.ndarray) -> bool:
        return bool(mask[index])

    def sample_action(self, mask: Any, rng: np.random.Generator) -> Any:
        """A uniform unmasked action, as the environment takes it."""
        return self.decode_action(int(rng.choice(self.encode_mask(mask).nonzero()[0])))

    def encode_mask(self, mask: Any) -> np.ndarray:
        """`[A]`, from a flag for each action, or for each value of each entry: nested or concatenated.

        A flat mask whose length fits both is concatenated, as in Stable-Baselines3.
        """
        if mask is None:
            return self._full_mask
        is_nested = (
            isinstance(mask, tuple | list) and len(mask) and isinstance(mask[0], tuple | list | np.ndarray)
        )
        flags = (flatten_action(mask) if is_nested else np.ravel(mask)).astype(bool)
        is_joint = not is_nested and np.shape(mask) == self.counts
        if len(flags) == sum(self.counts) and not is_joint:
            return np.ravel(math.prod(np.ix_(*np.split(flags.astype(int), np.cumsum(self.counts)[:-1])))) > 0
        require(
            len(flags) == self.count,
            f"The action mask has {len(flags)} entries for {self.count} actions"
            + (f", or {sum(self.counts)} if concatenated." if len(self.counts) > 1 else "."),
        )
        return flags

    def encode_masks(self, masks: Any, batch_size: int) -> np.ndarray:
        """`[B, A]`, from `B` masks, or from a tuple with a `[B, count]` array for each entry of an action."""
        if masks is None:
            return np.ones((batch_size, self.count), bool)
        shapes = [getattr(entry, "shape", None) for entry in masks] if isinstance(masks, tuple) else []
        if shapes == [(batch_size, count) for count in self.counts]:
            masks = list(zip(*masks, strict=True))
        require(
            count_entries(masks) == batch_size and (masks[0] is None or count_entries(masks[0])),
            f"{batch_size} observations need a mask each, in an array of shape {(batch_size, self.count)}.",
        )
        if len(self.counts) == 1 and getattr(masks, "shape", None) == (batch_size, self.count):
            return np.asarray(masks, bool).copy()
        return np.array([*map(self.encode_mask, masks)])

    @cached_property
    def _full_mask(self) -> np.ndarray:
        return np.ones(self.count, bool)


AnyActionSpec = ActionSpec | BoxActionSpec


def read_action_space(space: Space[Any]) -> AnyActionSpec:
    return BoxActionSpec.from_space(space) if isinstance(space, spaces.Box) else ActionSpec.from_space(space)


def count_entries(value: Any) -> int:
    """The length of a sequence or an array, and 0 for a scalar or a string."""
    is_sequence = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0 and not isinstance(value, str)
    return len(value) if is_sequence else 0


def flatten_action(action: Any) -> np.ndarray:
    """The entries of nested tuples and lists of arrays, in order."""
    if isinstance(action, tuple | list) and action:
        return np.concatenate([flatten_action(component) for component in action])
    return np.ravel(action)


def find_mask_method(env: Env[Any, Any]) -> Callable[[], Any] | None:
    """Stable-Baselines3's `action_masks`, on `env` or on any environment that it wraps."""
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    return method if callable(method) else None


def read_mask(observation: Any, info: Mapping[str, Any], method: Callable[[], Any] | None = None) -> Any:
    """The action mask under any of the three conventions, or None."""
    mask = info.get("action_mask")
    if mask is None and isinstance(observation, dict):
        mask = observation.get("action_mask")
    return method() if mask is None and method else mask
