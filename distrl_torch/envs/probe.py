"""What a short seeded rollout shows about observations, and their spaces do not declare."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Env

from ..errors import require
from ..specs import MIN_PIXELS_SIZE, ObservationSpec
from .actions import AnyActionSpec, find_mask_method, read_mask
from .arrays import ArraySpec

TEXT_EPISODE_COUNT, MIN_TEXT_REPEATS = 128, 16
"""Up to about 400 equally likely values repeat this often."""
STACK_EPISODE_COUNT, STACK_STEP_COUNT, MIN_STACK_CHANGES = 3, 12, 4


def require_few_values(env: Env[Any, Any], action: AnyActionSpec, text: ArraySpec) -> None:
    """Free text is no category: each value would be seen once."""
    values, count = set(), 0
    for count, (_, digits) in enumerate(_roll_out(env, action, text, "uint8", TEXT_EPISODE_COUNT, 0), 1):
        values.add(digits.tobytes())
        if count - len(values) >= MIN_TEXT_REPEATS:
            return
    require(
        count < TEXT_EPISODE_COUNT,
        f"{text.name} is a text with {len(values)} different values in {count} episodes. Free text is not "
        "supported: drop it with Gymnasium's FilterObservation, or embed it with TransformObservation.",
    )


def infer_stack(
    env: Env[Any, Any], action: AnyActionSpec, array: ArraySpec, image: ObservationSpec
) -> ObservationSpec:
    """`image` as a stack of frames, if each step shifts its channels by one frame. Otherwise `image`."""
    channel_count, *size = image.frame_shape
    declared_size, declared_padding = (_get_attribute(env, name) for name in ("stack_size", "padding_type"))
    # The planes of a small board can shift by coincidence, so only a wrapper's own `stack_size` counts there.
    candidates = [
        count
        for count in range(2, channel_count + 1)
        if channel_count % count == 0 and (count == declared_size or min(size) >= MIN_PIXELS_SIZE)
    ]
    if not (candidates and env.metadata.get("stacks_frames", True)):
        return image
    initial_images, previous, change_count = [], np.empty(0), 0
    for is_first, values in _roll_out(env, action, array, image.dtype, STACK_EPISODE_COUNT, STACK_STEP_COUNT):
        if is_first:
            initial_images.append(values)
        else:
            change_count += not np.array_equal(values, previous)
            candidates = [
                count
                for count in candidates
                if np.array_equal(values[: -len(values) // count], previous[len(values) // count :])
            ]
        if not candidates:
            return image
        previous = values
    is_declared = declared_size in candidates
    if not initial_images or not (is_declared or change_count >= MIN_STACK_CHANGES):
        return image
    stack_size = int(declared_size) if is_declared else candidates[-1]
    stacks = np.reshape(initial_images, (len(initial_images), stack_size, -1))
    padding: Any = stacks[0, 0]
    if declared_padding in (None, "reset") and (stacks == stacks[:, -1:]).all():
        padding = "reset"
    elif (stacks[:, :-1] == padding).all():
        padding = tuple(padding[:1].tolist() if (padding == padding[0]).all() else padding.tolist())
    else:
        return image
    frame_shape = channel_count // stack_size, *size
    return dataclasses.replace(
        image, frame_shape=frame_shape, stack_size=stack_size, padding=padding, is_stack_inferred=True
    )


def _get_attribute(env: Env[Any, Any], name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def _roll_out(
    env: Env[Any, Any],
    action: AnyActionSpec,
    array: ArraySpec,
    dtype: str,
    episode_count: int,
    step_count: int,
) -> Iterator[tuple[bool, np.ndarray]]:
    """Whether each observation is an episode's first, and its flattened `array`, under random actions."""
    rng, mask_method = np.random.default_rng(0), find_mask_method(env)
    with contextlib.suppress(Exception):  # training meets the same error, and reports it with its cause
        for seed in range(episode_count):
            observation, info = env.reset(seed=seed)
            yield True, array.read_array(observation, dtype).flatten()
            for _ in range(step_count):
                mask = read_mask(observation, info, mask_method)
                observation, _, terminated, truncated, info = env.step(action.sample_action(mask, rng))
                yield False, array.read_array(observation, dtype).flatten()
                if terminated or truncated:
                    break
