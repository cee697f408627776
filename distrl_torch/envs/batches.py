"""What a user passes to `act` or `returns`: one observation, or a batch of them."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import UsageError, require
from .actions import count_entries, read_mask
from .arrays import ArrayPath, ArraySpec
from .spaces import EnvSpec

Columns = dict[ArraySpec, np.ndarray]
"""The values of each array of the space, with any batch axis on the left."""


class ObservationBatch:
    """One observation is a batch of `size` 1 that `is_single`.

    A batch of a Dict or Tuple space is a list of observations (rows), or one observation whose arrays have
    a batch axis (columns), as a Gymnasium vector environment returns it.
    """

    def __init__(self, spec: EnvSpec, raw: Any) -> None:
        require(not isinstance(raw, list) or raw, "The batch of observations is empty.")
        self.spec, self.raw = spec, raw
        self.has_rows, self.columns = _read_layout(spec.arrays, raw)
        batch_shape = _find_batch_shape(self.columns)
        self.is_single, self.size = not batch_shape, batch_shape[0] if batch_shape else 1

    def encode(self) -> dict[str, np.ndarray]:
        """A new array for each component, `[B, stack_size, *frame_shape]`."""
        encoded = {}
        for spec, arrays in self.spec.component_arrays:
            parts = [array.encode_values(self.columns[array], spec.dtype) for array in arrays]
            frames = np.concatenate([part.reshape(self.size, -1) for part in parts], 1)
            is_finite = frames.dtype.kind != "f" or np.isfinite(frames).all()
            require(is_finite, "The observation contains NaN or infinity.")
            encoded[spec.name] = frames.reshape(self.size, spec.stack_size, *spec.frame_shape)
        return encoded

    def encode_masks(self, mask: Any) -> np.ndarray:
        """`[B, A]`, from `mask` or else from the observations' `action_mask`."""
        if mask is None:
            mask = [read_mask(row, {}) for row in self.raw] if self.has_rows else read_mask(self.raw, {})
        action = self.spec.action
        flags = action.encode_mask(mask)[None] if self.is_single else action.encode_masks(mask, self.size)
        require(flags.any(1).all(), "The mask allows no action.")
        return flags

    def list_rows(self) -> list[Any]:
        """Each observation, as a single environment returns it."""
        if self.is_single or self.has_rows:
            return [self.raw] if self.is_single else list(self.raw)
        paths = {array.path for array in self.spec.arrays}

        def select_row(value: Any, path: ArrayPath, index: int) -> Any:
            if isinstance(value, Mapping):
                return {key: select_row(item, (*path, key), index) for key, item in value.items()}
            if isinstance(value, tuple) and path not in paths:
                return tuple(select_row(item, (*path, key), index) for key, item in enumerate(value))
            return value[index]

        return [select_row(self.raw, (), index) for index in range(self.size)]


def _read_layout(arrays: tuple[ArraySpec, ...], raw: Any) -> tuple[bool, Columns]:
    """Whether `raw` is a sequence of Dict or Tuple observations, and its columns."""
    if not arrays[0].path or isinstance(raw, Mapping) or not count_entries(raw):
        return False, _read_columns(arrays, raw)
    if isinstance(arrays[0].path[0], str) or (isinstance(raw, list) and isinstance(raw[0], tuple)):
        return True, _read_rows(arrays, raw)
    if not (isinstance(raw, tuple) and isinstance(raw[0], np.ndarray)):
        layouts = []
        for has_rows, read in ((True, _read_rows), (False, _read_columns)):
            with contextlib.suppress(UsageError):
                layouts.append((has_rows, read(arrays, raw)))
        if layouts:
            require(
                len(layouts) == 1,
                "This batch of a Tuple space is ambiguous, since either axis may be the batch's. "
                "Pass a list of tuples, one for each observation, or a tuple of arrays, one for each entry.",
            )
            return layouts[0]
    return False, _read_columns(arrays, raw)


def _read_columns(arrays: tuple[ArraySpec, ...], raw: Any) -> Columns:
    _require_tuple_length(arrays, [raw])
    columns = {array: array.select_values(raw) for array in arrays}
    _find_batch_shape(columns)
    return columns


def _read_rows(arrays: tuple[ArraySpec, ...], rows: Any) -> Columns:
    _require_tuple_length(arrays, rows)
    columns = {array: array.select_values(rows, has_rows=True) for array in arrays}
    for array, values in columns.items():
        shape = values.shape[1:]
        require(
            shape == array.shape,
            f"{array.name} has shape {shape} in the list, but its space has {array.shape}.",
        )
    return columns


def _require_tuple_length(arrays: tuple[ArraySpec, ...], rows: Any) -> None:
    last_key = arrays[-1].path[0] if arrays[-1].path else None
    if isinstance(last_key, int):
        for count in set(map(count_entries, rows)) - {last_key + 1}:
            raise UsageError(f"The observation has {count} entries, but its Tuple space has {last_key + 1}.")


def _find_batch_shape(columns: Columns) -> tuple[int, ...]:
    """`()` for one observation, or `(B,)`."""
    shapes = {}
    for array, values in columns.items():
        is_batch = values.ndim == len(array.shape) + 1 and values.shape[1:] == array.shape
        if not (is_batch or values.shape == array.shape or values.size == array.size == 1):
            raise UsageError(
                f"{array.name} has shape {values.shape}, but its space has {array.shape}. "
                f"A batch of B observations has shape ({', '.join(map(str, ('B', *array.shape)))})."
            )
        shapes[values.shape[:1] if is_batch else ()] = array.name
    if len(shapes) > 1:
        details = "; ".join(f"{name} has {shape[0] if shape else 'none'}" for shape, name in shapes.items())
        raise UsageError(f"The arrays of a batch need one batch size. {details}.")
    require((0,) not in shapes, "The batch of observations is empty.")
    return next(iter(shapes))
