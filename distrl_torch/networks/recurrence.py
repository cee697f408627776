"""Unroll a critic's GRU over windows of a replay."""

import torch
from torch import Tensor

from ..specs import Batch, Observation, Windows, map_arrays
from .critic import Critic


def unroll_windows(critic: Critic, windows: Windows) -> Tensor:
    """The state after each row, `[W, L, H]`."""
    assert critic.recurrence
    rows = map_arrays(lambda array: array.flatten(0, 1), windows.observation)
    features = critic.encode_components(rows).unflatten(0, windows.first.shape)
    states = [windows.initial_state]
    steps = (
        tensor.unbind(1)[1:]
        for tensor in (features, ~windows.first[..., None], windows.is_initial[..., None])
    )
    for inputs, continues, is_initial in zip(*steps, strict=True):
        states.append(torch.where(is_initial, states[0], critic.recurrence(inputs, states[-1] * continues)))
    return torch.stack(states, 1)


def attach_states(critic: Critic, batch: Batch) -> Batch:
    """`batch`, with the recurrent state in each of its observations."""
    if batch.windows is None:
        return batch
    states = unroll_windows(critic, batch.windows)

    def attach(observation: Observation) -> Observation:
        offsets = observation["window_offset"]
        indices = offsets.reshape(len(states), -1, 1).expand(-1, -1, states.shape[-1])
        return observation | {"recurrent": states.gather(1, indices).view(*offsets.shape, -1)}

    return batch._replace(
        observation=attach(batch.observation), next_observation=attach(batch.next_observation)
    )
