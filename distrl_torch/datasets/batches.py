"""Batches as a Gymnasium vector environment builds them: an array, or nested dicts and tuples of arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..errors import UsageError, require

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MAX_DISCRETE_OBSERVATIONS = 10_000


def map_arrays(function: Callable[..., Any], *batches: Any) -> Any:
    """Apply `function` to the corresponding arrays of `batches`, and keep their nesting."""
    if isinstance(batches[0], Mapping):
        return {key: map_arrays(function, *(batch[key] for batch in batches)) for key in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(map_arrays(function, *entries) for entries in zip(*batches, strict=True))
    return function(*batches)


def list_arrays(batch: Any) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    map_arrays(arrays.append, batch)
    return arrays


def select_rows(batch: Any, rows: np.ndarray | slice | int) -> Any:
    return map_arrays(lambda array: array[rows], batch)


def require_entries(name: str, array: np.ndarray, is_valid: np.ndarray, requirement: str) -> None:
    """Raise an error that names the first entry of `array` where `is_valid` is False."""
    if not is_valid.all():
        index = np.unravel_index(is_valid.argmin(), array.shape)
        raise UsageError(f"{name}[{', '.join(map(str, index))}] is {array[index]}; it must be {requirement}.")


def convert_array(name: str, values: Any) -> np.ndarray:
    """`values` as an array of finite numbers with at least one axis."""
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be a rectangular array of numbers: {error}") from None
    require(array.ndim, f"{name} must be an array with a leading batch axis, not {type(values).__name__}.")
    if array.dtype == object:
        require_entries(name, array, np.vectorize(np.isscalar, [bool])(array), "a number")
    require(array.dtype.kind in "biuf", f"{name} must be an array of numbers, not of dtype {array.dtype}.")
    if np.ma.is_masked(values):
        require_entries(name, values, ~values.mask, "a number")
    if array.dtype.kind == "f":
        require_entries(name, array, np.isfinite(array), "finite")
    return array


def cast_array(name: str, values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A read-only view of `values`, or a copy in `dtype`. A trailing axis of size 1 is added or removed."""
    array = convert_array(name, values)
    is_compatible = shape in (array.shape, (*array.shape, 1)) or array.shape == (*shape, 1)
    require(is_compatible, f"{name} has shape {array.shape}; expected {shape}.")
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(dtype, copy=False)
    if result is not array:
        is_valid = np.isfinite(result) if result.dtype.kind == "f" else result == array
        require_entries(name, array, is_valid, f"representable as {result.dtype}")
    result = result.reshape(shape).view()
    result.flags.writeable = False
    return result


def get_bounds(space: Space[Any]) -> tuple[Any, Any]:
    """The inclusive bounds of one of `ARRAY_SPACES`."""
    match space:
        case spaces.Box():
            return space.low, space.high
        case spaces.Discrete():
            return space.start, space.start + (space.n - 1)
        case spaces.MultiDiscrete():
            return space.start, space.start + (space.nvec - 1)
    return np.zeros(space.shape or (), np.int8), np.ones(space.shape or (), np.int8)


def count_actions(space: Space[Any]) -> int:
    """The number of joint actions of a discrete space, and 0 for a Box."""
    low, high = get_bounds(space)
    return 0 if isinstance(space, spaces.Box) else int(np.prod(np.ravel(high - low).astype(object) + 1))


def cast_batch(name: str, batch: Any, space: Space[Any], row_count: int, checks_box: bool = False) -> Any:
    """Validate `batch` against `space` and cast it. The bounds of a Box apply only with `checks_box`."""
    if isinstance(space, spaces.Dict):
        is_valid = isinstance(batch, Mapping) and set(batch) == set(space.keys())
        require(is_valid, f"{name} must be a dict with an array for each of the keys {list(space.keys())}.")
        return {key: cast_batch(f"{name}[{key!r}]", batch[key], space[key], row_count) for key in space}
    if isinstance(space, spaces.Tuple):
        is_valid = isinstance(batch, tuple) and len(batch) == len(space)
        require(is_valid, f"{name} must be a tuple of {len(space)} arrays, one for each subspace.")
        return tuple(cast_batch(f"{name}[{i}]", batch[i], space[i], row_count) for i in range(len(space)))
    require(
        isinstance(space, ARRAY_SPACES),
        f"The space of {name} must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}.",
    )
    array = cast_array(name, batch, (row_count, *(space.shape or ())), space.dtype)
    if checks_box or not isinstance(space, spaces.Box):
        low, high = get_bounds(space)
        require_entries(name, array, (array >= low) & (array <= high), f"in {space}")
    return array


def describe_space(space: Space[Any]) -> Any:
    """Plain data that identifies `space`."""
    if isinstance(space, spaces.Dict):
        return {key: describe_space(subspace) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return [describe_space(subspace) for subspace in space]
    kind = next(base.__name__ for base in ARRAY_SPACES if isinstance(space, base))
    return [kind, str(space.dtype), *((np.asarray(bound) + 0).tolist() for bound in get_bounds(space))]


def infer_action_space(actions: np.ndarray) -> Space[Any]:
    """Integers are discrete, from 0 or from a negative minimum. Floats are a Box with the data's bounds."""
    actions = actions[:, None] if actions.ndim == 1 else actions
    low, high = actions.min(0), actions.max(0)
    if actions.dtype.kind == "f":
        return spaces.Box(low, high, dtype=actions.dtype.type)
    if actions.dtype == bool and low.size > 1:
        return spaces.MultiBinary(low.size if low.ndim == 1 else low.shape)
    start = np.minimum(low.astype(np.int64), 0)
    counts = high.astype(np.int64) - start + 1
    if low.shape == (1,):
        return spaces.Discrete(counts[0], start=start[0])
    return spaces.MultiDiscrete(counts, start=start)


def infer_observation_space(*batches: Any, name: str = "observations") -> Space[Any]:
    """Scalar integers with a small range are Discrete. Any other array is a Box over its dtype's range."""
    if isinstance(first := batches[0], Mapping | tuple):
        keys: list[Any] = list(first if isinstance(first, Mapping) else range(len(first)))
        try:
            entries = {key: [batch[key] for batch in batches] for key in keys}
        except (LookupError, TypeError):
            raise UsageError(f"next_{name} must have the entries of {name}: {keys}.") from None
        subspaces = {key: infer_observation_space(*entries[key], name=f"{name}[{key!r}]") for key in keys}
        return spaces.Dict(subspaces) if isinstance(first, Mapping) else spaces.Tuple(subspaces.values())
    arrays = [convert_array(f"{'next_' * index}{name}", batch) for index, batch in enumerate(batches)]
    shape, dtype = arrays[0].shape[1:] or (1,), np.result_type(*arrays).type
    if issubclass(dtype, np.floating):
        return spaces.Box(-np.inf, np.inf, shape, dtype)
    if arrays[0].ndim == 1:
        low = min(int(array.min(initial=0)) for array in arrays)
        count = max(int(array.max(initial=1)) for array in arrays) - low + 1
        if count <= MAX_DISCRETE_OBSERVATIONS:
            return spaces.Discrete(count, start=low)
    low, high = (0, 1) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return spaces.Box(low, high, shape, dtype)
