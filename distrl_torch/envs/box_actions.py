"""Box action spaces to vectors in `[-1, 1]`, as plain data that a checkpoint can hold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from ..errors import require

MAX_BOUND = 1e15
"""A larger bound stands for infinity, as the largest float32 often does."""
BOUND_TOLERANCE = 1e-5
"""The fraction of its range by which rounding may put a given action outside the bounds."""


@dataclass(frozen=True)
class BoxActionSpec:
    """An encoded action is a float32 vector, `[D]`, with -1 at `low` and 1 at `high`."""

    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    count: ClassVar[int] = 1
    """The entries of an action mask. Continuous actions cannot be masked, so it is always set."""

    @classmethod
    def from_space(cls, space: spaces.Box) -> BoxActionSpec:
        low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
        require(len(low), f"The action space {space} has no entries.")
        require(
            np.abs([low, high]).max() < MAX_BOUND,
            f"The action space {space} is unbounded. Give `low` and `high` the finite limits of a useful "
            "action: the policy and its exploration are scaled to that range.",
        )
        return cls(space.shape, str(space.dtype), tuple(low.tolist()), tuple(high.tolist()))

    @property
    def encoding(self) -> tuple[tuple[int, ...], str]:
        """The shape and the dtype of an encoded action."""
        return (len(self.low),), "float32"

    @property
    def signature(self) -> Any:
        """Equal for equal spaces."""
        return self.shape, self.low, self.high

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([self.low, self.high])

    def decode_action(self, encoded: Any) -> Any:
        return self.decode_actions(np.asarray(encoded)[None]).reshape(self.shape)

    def decode_actions(self, encoded: np.ndarray) -> Any:
        low, high = self.bounds
        values = (low + (high - low) * (encoded.astype(float) + 1) / 2).clip(low, high)
        values = values if self.dtype.startswith("float") else values.round()
        return values.astype(self.dtype).reshape(-1, *self.shape)

    def encode_actions(self, actions: Any, count: int) -> np.ndarray:
        """`[count, D]`, from `count` actions, or from one."""
        values, (low, high) = np.asarray(actions), self.bounds
        require(
            values.dtype.kind in "biuf"
            and values.size == count * len(low)
            and (count == 1 or len(values) == count),
            f"Expected {count} action(s) of shape {self.shape}, not an array of shape {values.shape} and "
            f"dtype {values.dtype}.",
        )
        values, margin = values.reshape(count, -1), BOUND_TOLERANCE * (high - low)
        is_inside = ((values >= low - margin) & (values <= high + margin)).all(1)
        require(
            is_inside.all(),
            f"The action {values[is_inside.argmin()]} is outside the action space, from {low} to {high}.",
        )
        return (2 * (values - low) / np.where(high > low, high - low, 1) - 1).clip(-1, 1).astype(np.float32)

    def encode_mask(self, mask: Any) -> np.ndarray:
        return np.ones(1, bool)

    def encode_masks(self, masks: Any, batch_size: int) -> np.ndarray:
        return np.ones((batch_size, 1), bool)

    def is_allowed(self, encoded: Any, mask: np.ndarray) -> bool:
        return True

    def sample_action(self, mask: Any, rng: np.random.Generator) -> Any:
        """A uniform action, as the environment takes it."""
        return self.decode_action(rng.uniform(-1, 1, len(self.low)))
