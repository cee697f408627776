"""The data that environments, the replay buffer and networks exchange."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:  # environment workers import this module, and need no torch
    from torch import Tensor

MIN_PIXELS_SIZE = 36
"""The smallest height and width of an image that is read as a camera's pixels, and not as a grid."""
MAX_FLOAT32_MAGNITUDE = 2**16
"""Beyond it, float32's spacing is about 0.01 or more, so a wider feature is centered in float64."""

type Observation = dict[str, Tensor]
"""Named inputs of a policy, with batch axes on the left.

`frames` and any other component are `[..., stack_size, *frame_shape]`, and `action_mask` is `[..., A]`.
A `FixedPolicy` adds `policy_action`, and a `Memory` adds its state.
In a turn-based game, `is_acting` marks the streams whose turn it is.
"""


@dataclass(frozen=True)
class ObservationSpec:
    """One component of an observation: `stack_size` frames, each an image `[C, H, W]` or a vector `[D]`."""

    frame_shape: tuple[int, ...]
    dtype: str
    stack_size: int = 1
    max_value: float = 1.0
    """The declared largest magnitude of an image's pixels."""
    category_counts: tuple[int, ...] = ()
    """The number of categories of each entry of a vector; 0 for a continuous entry."""
    name: str = "frames"
    """Its key in an `Observation`."""
    fits_range: bool = False
    """Whether an image is scaled by the range of values that training sees, in place of `max_value`."""
    padding: tuple[float, ...] | Literal["reset"] = (0.0,)
    """The frames of a stack from before the episode: one value, one flattened frame, or the first frame."""
    is_stack_inferred: bool = False
    """Whether `stack_size` and `padding` come from a probe, so that each step must confirm them."""

    @property
    def is_image(self) -> bool:
        return len(self.frame_shape) == 3


class TimeStep[Array](NamedTuple):
    """One step of `E` environments. An environment that is done resets within the same step."""

    observation: dict[str, Array]
    """Where the next action is taken."""
    final_observation: dict[str, Array]
    """Where the last action led. It differs from `observation` only where `done`."""
    reward: Array
    """The reward to learn from, which may be clipped."""
    raw_reward: Array
    terminated: Array
    """No later reward counts toward this return. False at a time limit; true at a lost Atari life."""
    done: Array
    """`observation` is the first of a new episode."""
    valid: Array
    """An action led here, so the step is a transition. False for the result of `reset`."""

    def list_arrays(self) -> list[Array]:
        return [*self.observation.values(), *self.final_observation.values(), *self[2:]]


class Windows(NamedTuple):
    """`W` runs of `L` consecutive rows of a replay, for a recurrent network."""

    rows: Tensor
    """`[W, L]`: their storage indices."""
    observation: Observation
    initial_state: Tensor
    """`[W, H]`: the recurrent state after the first row."""
    first: Tensor
    """Whether a row starts an episode."""
    is_initial: Tensor
    """Whether a row repeats the first one, as padding."""


class Batch(NamedTuple):
    """`B` transitions, each with `K` later observations from which its target may bootstrap."""

    observation: Observation
    action: Tensor
    """Indices, `[B]`, or for a Box action space, vectors in `[-1, 1]`, `[B, D]`."""
    reward: Tensor
    """`[B, K]`: the discounted sum of the rewards up to each later observation."""
    discount: Tensor
    """`[B, K]`: the weight of the return from each later observation; 0 after a termination."""
    next_observation: Observation
    """`[B, K, ...]`"""
    next_action: Tensor
    """`[B, K - 1, ...]`: the action taken at each later observation; -1 or NaN if the episode ended there."""
    weight: Tensor
    """`[B]`: the importance weight of each transition's loss."""
    windows: Windows | None = None
    """With a recurrent network, each `B / W` consecutive transitions lie in one of these."""


def compare_actions(first: Tensor, second: Tensor) -> Tensor:
    """Whether each pair of indices, `[...]`, or of vectors, `[..., D]`, is equal."""
    return (first == second).all(-1) if first.is_floating_point() else first == second


def map_arrays[T](function: Callable[..., Any], first: T, *others: Any) -> T:
    """Apply `function` to the corresponding leaves of nested named tuples and dicts."""
    if first is None:
        return first
    if isinstance(first, dict):
        return {key: map_arrays(function, first[key], *(other[key] for other in others)) for key in first}  # type: ignore[return-value]
    if isinstance(first, tuple):
        return type(first)(*(map_arrays(function, *fields) for fields in zip(first, *others, strict=True)))
    return function(first, *others)
