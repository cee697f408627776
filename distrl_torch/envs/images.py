"""Which arrays of an observation are images, and their layout. Declared bounds decide neither."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..specs import ObservationSpec

MIN_IMAGE_SIZE = 5
MIN_MATRIX_IMAGE_SIZE = 16
MAX_BOARD_ASPECT_RATIO = 1.25
STORAGE_DTYPES = {"bool": "uint8", "uint8": "uint8", "int8": "int8"}


def detect_image(space: Space[Any]) -> tuple[ObservationSpec, bool] | None:
    """The spec of a space that is an image, and whether it is channels-last."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return None
    shape = space.shape
    if len(shape) == 2 and space.dtype == np.uint8 and min(shape) >= MIN_MATRIX_IMAGE_SIZE:
        shape = (1, *shape)
    if len(shape) < 3:
        return None
    channels_last = _is_channels_last(*shape[-3:])
    size = shape[-3:-1] if channels_last else shape[-2:]
    if min(size) < MIN_IMAGE_SIZE:
        return None
    is_binary, max_value = True, 1.0
    if isinstance(space, spaces.Box) and space.dtype != np.bool_:
        bound = float(np.abs(np.array([space.low, space.high], float)).max())
        is_binary, max_value = False, bound if 0 < bound < math.inf else 1.0
    frame_shape = math.prod(shape) // math.prod(size), *size
    dtype = STORAGE_DTYPES.get(str(space.dtype), "float32")
    return ObservationSpec(frame_shape, dtype, max_value=max_value, fits_range=not is_binary), channels_last


def _is_channels_last(first: int, second: int, third: int) -> bool:
    """Two adjacent axes of about equal length are a board's sides. Otherwise the shorter end is channels."""
    leading, trailing = (max(first / second, second / first), max(second / third, third / second))
    if second >= MIN_IMAGE_SIZE and min(leading, trailing) <= MAX_BOARD_ASPECT_RATIO:
        return leading <= trailing
    return first >= third
