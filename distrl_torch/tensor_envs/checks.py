"""Check what a tensor environment returns: its layout on the host, and its values on the device."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..envs import EnvSpec
from ..errors import EnvError, UsageError, require
from ..specs import Observation, TimeStep
from .base import States

INVALID_STEP = (
    "The environment returned NaN or infinity, a reward of 1e15 or more, a category outside its observation "
    "space, or an action mask that allows no action."
)


class RangeCheck:
    """Whether each row of an observation is finite, with its categories in range."""

    def __init__(self, spec: EnvSpec, device: torch.device) -> None:
        self.bounds = {}  # exclusive, along each component's last axis
        for component in spec.components:
            pairs = [
                (-1, count) if count else (-np.inf, np.inf) for count in component.category_counts or [0]
            ]
            self.bounds[component.name] = torch.tensor([*zip(*pairs, strict=True)], device=device).double()

    def __call__(self, observation: Observation) -> Tensor:
        flags = [
            ((observation[name] > low) & (observation[name] < high)).flatten(1).all(1)
            for name, (low, high) in self.bounds.items()
        ]
        return functools.reduce(operator.and_, flags)


def require_valid_step(time_step: TimeStep[np.ndarray]) -> TimeStep[np.ndarray]:
    if not time_step.valid.all():
        raise EnvError(INVALID_STEP)
    return time_step


def require_array_layouts(spec: EnvSpec, values: Sequence[Tensor], count: int) -> None:
    for array, value in zip(spec.arrays, values, strict=True):
        shapes = [[count, *array.shape], *([[count]] if array.size == 1 else [])]
        if list(value.shape) not in shapes or (value.is_floating_point() and "float" not in array.dtype):
            raise UsageError(
                f"{array.name} is {value.dtype} {list(value.shape)}, not {array.dtype} {shapes[0]}."
            )


def require_pure_step(step: Callable[[], tuple[States, Tensor, Tensor]], initial: States, count: int) -> None:
    """A graph would repeat any randomness other than `noise`, and a resume could not restore it."""
    results = []
    for states, reward, terminated in (step(), step()):
        require(
            reward.shape == terminated.shape == (count,) and terminated.dtype == torch.bool,
            f"advance_states must return rewards and boolean flags of shape [{count}], not "
            f"{list(reward.shape)} and {terminated.dtype} {list(terminated.shape)}.",
        )
        require(
            get_layout(initial) == get_layout(states),
            f"create_states gave {get_layout(initial)}, but advance_states gave {get_layout(states)}.",
        )
        results.append([reward, terminated, *states.values()])
    require(
        all(torch.allclose(one, other, equal_nan=True) for one, other in zip(*results, strict=True)),
        "create_states or advance_states gave two results for the same arguments: use only `noise`.",
    )


def get_layout(states: States) -> dict[str, tuple[torch.dtype, list[int]]]:
    return {name: (state.dtype, list(state.shape)) for name, state in states.items()}
