"""State that summarizes an episode's observations so far."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..networks import Critic
from ..specs import Observation, ObservationSpec


class Context:
    """Its state starts as zeros, and is merged into each observation. The base class has none."""

    def create_state(self, count: int) -> Observation:
        return {}

    def add_observation(self, state: Observation, observation: Observation) -> Observation:
        return {}


class History(Context):
    """Replaces each component with a stack of its last frames, as the replay gathers it for `components`."""

    def __init__(self, components: Sequence[ObservationSpec], device: torch.device) -> None:
        self.components, self.device = components, device

    def create_state(self, count: int) -> Observation:
        state = {
            spec.name: torch.zeros(
                count,
                spec.stack_size,
                *spec.frame_shape,
                dtype=getattr(torch, spec.dtype),
                device=self.device,
            )
            for spec in self.components
        }
        return state | {"is_started": torch.zeros(count, dtype=torch.bool, device=self.device)}

    def add_observation(self, state: Observation, observation: Observation) -> Observation:
        stacks = {}
        for spec in self.components:
            old, new = state[spec.name], observation[spec.name].to(state[spec.name].dtype)
            # The oldest frame of an episode's first observation is that observation, or else its padding.
            padding = new[:, :1].expand_as(old[:, new.shape[1] :])
            shifted = torch.cat([old[:, 1:], new[:, -1:]], 1)
            stacks[spec.name] = select_rows(state["is_started"], shifted, torch.cat([padding, new], 1))
        return stacks | {"is_started": torch.ones_like(state["is_started"])}


class Recurrence(Context):
    """The state of `critic`'s GRU."""

    def __init__(self, critic: Critic) -> None:
        assert critic.recurrence
        self.critic, self.cell = critic, critic.recurrence

    def create_state(self, count: int) -> Observation:
        return {"recurrent": self.cell.weight_hh.new_zeros(count, self.cell.hidden_size)}

    def add_observation(self, state: Observation, observation: Observation) -> Observation:
        return {"recurrent": self.cell(self.critic.encode_components(observation), state["recurrent"])}


def select_rows(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`torch.where`, with a `condition` for each row."""
    return torch.where(condition.view(-1, *[1] * (second.dim() - 1)), first, second)
