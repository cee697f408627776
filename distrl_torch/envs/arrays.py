"""The leaves of an observation space, and their values in an observation."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..errors import UsageError

TEXT_DIGIT_COUNT, TEXT_DIGIT_BASE = 8, 16
"""A text is encoded as the hexadecimal digits of its CRC-32, so a new value needs no vocabulary."""
ArrayPath = tuple[str | int, ...]


@dataclass(frozen=True)
class ArraySpec:
    """One array or text of an observation, at `path` within nested dicts and tuples."""

    path: ArrayPath
    shape: tuple[int, ...]
    dtype: str
    starts: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    """The number of categories of each entry; empty if the entries are continuous."""
    component: str = "frames"
    """The name of the `ObservationSpec` that stores this array."""
    channels_last: bool = False

    @property
    def name(self) -> str:
        return "The observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def is_text(self) -> bool:
        return self.dtype == "str"

    @property
    def size(self) -> int:
        """The number of entries that `read_array` returns."""
        return len(self.counts) or math.prod(self.shape)

    def select_values(self, observation: Any, has_rows: bool = False) -> np.ndarray:
        """The entry at `path`, with `has_rows` of each observation in a list. Texts become checksums."""
        try:
            for key in self.path:
                observation = [row[key] for row in observation] if has_rows else observation[key]
            if self.is_text:
                return _compute_checksums(observation)
            return (
                observation.numpy(force=True) if hasattr(observation, "is_cuda") else np.asarray(observation)
            )
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{self.name} cannot be read as {self.dtype} ({error!r}).") from error

    def read_array(self, observation: Any, dtype: str) -> np.ndarray:
        source = self.select_values(observation)
        if source.shape != self.shape and (source.size, self.size) != (1, 1):
            raise UsageError(f"{self.name} has shape {source.shape}, but its space has {self.shape}.")
        return self.encode_values(source, dtype)

    def encode_values(self, source: np.ndarray, dtype: str) -> np.ndarray:
        """One array or a batch as `dtype`: categories count from 0, and images are channels-first.

        The result may be a view.
        """
        if self.is_text:
            return np.stack(split_checksum(source), -1).astype(dtype)
        try:
            array = source.astype(dtype, copy=False)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self.name} cannot be read as {self.dtype} ({error!r}).") from error
        if self.counts:
            return np.asarray(self._encode_categories(source), dtype)
        if "float" not in self.dtype and source.dtype != self.dtype:
            self._require_lossless_cast(source)
        return array.swapaxes(-1, -3).swapaxes(-1, -2) if self.channels_last else array

    def _encode_categories(self, source: np.ndarray) -> Any:
        if source.size == self.size:  # for one observation, Python is several times faster than NumPy
            codes = [value - start for value, start in zip(source.ravel().tolist(), self.starts, strict=True)]
            if all(
                0 <= code < count and code % 1 == 0 for code, count in zip(codes, self.counts, strict=True)
            ):
                return codes
        rows = source.reshape(-1, self.size) - self.starts
        if not (is_valid := ((rows >= 0) & (rows < self.counts) & (rows % 1 == 0)).all(1)).all():
            invalid = source.reshape(-1, *self.shape)[is_valid.argmin()]
            raise UsageError(f"{self.name} is {invalid}, which is outside its space.")
        return rows

    def _require_lossless_cast(self, source: np.ndarray) -> None:
        if (is_altered := source.astype(self.dtype) != source).any():
            raise UsageError(
                f"{self.name} has dtype {source.dtype}, but its space has {self.dtype}, which cannot hold "
                f"{source[is_altered][0]}. Declare the space as {source.dtype}, or convert the values."
            )


def _compute_checksums(texts: Any) -> np.ndarray:
    if isinstance(texts, str):
        return np.array(zlib.crc32(texts.encode()))
    return np.array([zlib.crc32(str.encode(text)) for text in texts])


def split_checksum(checksum: Any) -> list[Any]:
    """The digits of an integer, or of a tensor of integers."""
    return [checksum // TEXT_DIGIT_BASE**index % TEXT_DIGIT_BASE for index in range(TEXT_DIGIT_COUNT)]


def flatten_space(space: Space[Any], path: ArrayPath = ()) -> Iterator[tuple[ArraySpec, Space[Any]]]:
    match space:
        case spaces.Dict():
            for key, subspace in space.spaces.items():
                yield from flatten_space(subspace, (*path, key))
        case spaces.Tuple():
            for index, subspace in enumerate(space.spaces):
                yield from flatten_space(subspace, (*path, index))
        case spaces.Discrete():
            yield ArraySpec(path, (), "int64", (int(space.start),), (int(space.n),)), space
        case spaces.MultiDiscrete():
            starts, counts = (tuple(array.ravel().tolist()) for array in (space.start, space.nvec))
            yield ArraySpec(path, space.shape, "int64", starts, counts), space
        case spaces.Box() | spaces.MultiBinary():
            yield ArraySpec(path, space.shape, str(space.dtype)), space
        case Space(dtype=np.dtype(kind="U")):  # `Text`, and custom spaces such as MiniGrid's mission
            starts, counts = (0,) * TEXT_DIGIT_COUNT, (TEXT_DIGIT_BASE,) * TEXT_DIGIT_COUNT
            yield ArraySpec(path, (), "str", starts, counts), space
        case _:
            raise UsageError(
                f"{ArraySpec(path, (), '').name} has the space {space}, which is not supported: use Box, "
                "Discrete, MultiDiscrete, MultiBinary or Text, alone or in a Dict or Tuple. Gymnasium's "
                "FilterObservation wrapper drops a key, and TransformObservation converts it."
            )
