"""Observation spaces to frames, as plain data that a checkpoint can hold."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces

from ..errors import require
from ..specs import MAX_FLOAT32_MAGNITUDE, ObservationSpec
from .actions import AnyActionSpec, read_action_space
from .arrays import ArraySpec, flatten_space
from .box_actions import BoxActionSpec
from .images import detect_image
from .probe import infer_stack, require_few_values

MAX_FEATURES = 1_000_000
WIDE_DTYPES = ("int32", "uint32", "int64", "uint64", "float64")


@dataclass(frozen=True)
class EnvSpec:
    """How an environment's observations, actions and action masks are encoded.

    An observation has a component for each image, and one vector that concatenates the other arrays.
    """

    observation: ObservationSpec
    """The component named `frames`: the largest image, or else the vector. It selects the defaults."""
    arrays: tuple[ArraySpec, ...]
    action: AnyActionSpec
    channels_last: bool = False
    """Sets `channels_last` for every array."""
    clips_rewards: bool = False
    """Whether the agent learns from the sign of each reward."""
    other_components: tuple[ObservationSpec, ...] = ()
    player_count: int = 1

    def __post_init__(self) -> None:
        if self.channels_last:
            arrays = tuple(replace(array, channels_last=True) for array in self.arrays)
            object.__setattr__(self, "arrays", arrays)

    @classmethod
    def from_env(cls, env: Env[Any, Any]) -> EnvSpec:
        """Resets and steps `env` if it has a text, or an image that may be a stack of frames."""
        action, leaves = read_action_space(env.action_space), list(flatten_space(env.observation_space))
        images = [(index, *found) for index, leaf in enumerate(leaves) if (found := detect_image(leaf[1]))]
        vector_name = "vector" if images else "frames"
        components: list[ObservationSpec] = []
        arrays = [replace(array, component=vector_name) for array, _ in leaves]
        for index, image, channels_last in sorted(images, key=lambda row: -math.prod(row[1].frame_shape[1:])):
            name = f"image_{len(components)}" if components else "frames"
            arrays[index] = replace(arrays[index], component=name, channels_last=channels_last)
            components.append(infer_stack(env, action, arrays[index], replace(image, name=name)))
        others = [leaf for leaf, array in zip(leaves, arrays, strict=True) if array.component == vector_name]
        if others or not images:
            components.append(_describe_vector(others, vector_name))
        for text in filter(attrgetter("is_text"), arrays):
            require_few_values(env, action, text)
        return cls(components[0], tuple(arrays), action, other_components=tuple(components[1:]))

    @classmethod
    def from_spaces(cls, observation_space: Space[Any], action_space: Space[Any]) -> EnvSpec:
        """Without an environment to roll out, no image is read as a stack of frames."""
        env: Env[Any, Any] = Env()
        env.observation_space, env.action_space = observation_space, action_space
        env.metadata = {"stacks_frames": False}
        return cls.from_env(env)

    @property
    def is_continuous(self) -> bool:
        """Whether the action space is a Box."""
        return isinstance(self.action, BoxActionSpec)

    @property
    def components(self) -> tuple[ObservationSpec, ...]:
        return self.observation, *self.other_components

    @cached_property
    def component_arrays(self) -> list[tuple[ObservationSpec, list[ArraySpec]]]:
        """Each component, with the arrays that it stores."""
        return [
            (component, [array for array in self.arrays if array.component == component.name])
            for component in self.components
        ]

    def matches(self, other: EnvSpec) -> bool:
        """Whether both describe the same observation and action spaces, however each is encoded."""
        describe_array = attrgetter("path", "shape", "dtype", "starts", "counts")
        first, second = (
            ([*map(describe_array, spec.arrays)], spec.action.signature) for spec in (self, other)
        )
        return first == second and self.player_count == other.player_count

    def contains(self, logged: EnvSpec) -> bool:
        """Whether an agent can act here if its spaces were inferred from a dataset of this environment."""
        sizes = [[(array.path, math.prod(array.shape)) for array in spec.arrays] for spec in (self, logged)]
        own, other = self.action, logged.action
        if isinstance(own, BoxActionSpec) and isinstance(other, BoxActionSpec) and own.shape == other.shape:
            return sizes[0] == sizes[1] and bool((other.bounds.clip(*own.bounds) == other.bounds).all())
        return sizes[0] == sizes[1] and own.signature == other.signature

    def encode_observation(self, observation: Any) -> dict[str, np.ndarray]:
        """A new array for each component, `[stack_size, *frame_shape]`."""
        encoded = {}
        for spec, arrays in self.component_arrays:
            if len(arrays) > 1:
                frames = np.concatenate([array.read_array(observation, spec.dtype) for array in arrays], None)
            else:
                frames = arrays[0].read_array(observation, spec.dtype).copy()
            encoded[spec.name] = frames.reshape(spec.stack_size, *spec.frame_shape)
        return encoded


def _describe_vector(leaves: list[tuple[ArraySpec, Space[Any]]], name: str) -> ObservationSpec:
    feature_count = sum(sum(array.counts) or array.size for array, _ in leaves)
    require(
        0 < feature_count <= MAX_FEATURES,
        f"An observation has {feature_count:,} features; the limit is 1 to {MAX_FEATURES:,}.",
    )
    counts = tuple(count for array, _ in leaves for count in array.counts or [0] * array.size)
    needs_float64 = any(
        np.abs(np.array([space.low, space.high], float)).max(initial=0) > MAX_FLOAT32_MAGNITUDE
        for array, space in leaves
        if isinstance(space, spaces.Box) and array.dtype in WIDE_DTYPES
    )
    dtype = "float64" if needs_float64 else "float32"
    return ObservationSpec((len(counts),), dtype, category_counts=counts, name=name)
