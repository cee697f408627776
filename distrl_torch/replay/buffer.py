"""Recorded time steps, and batches of n-step transitions gathered from them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..errors import require
from ..specs import Batch, Observation, ObservationSpec, TimeStep, compare_actions
from .samplers import Sampler
from .storage import INDEX_COLUMN, ColumnSpec, ColumnSpecs, StreamStorage

ROWS_PER_STEP = 2
"""A step writes the observation that it led to, and the first observation of any new episode."""
DISTURBED_WEIGHT = 0.1
"""The weight of a transition in which another player explored. At 1, the agent would learn to answer random
moves; at 0, a game of many players would teach nothing until epsilon is small."""
STEP_COLUMNS: ColumnSpecs = {
    "reward": ((), torch.float32),
    "terminated": ((), torch.bool),
    "first": ((), torch.bool),
}


def compute_min_capacity(stream_count: int, n_step: int, components: Sequence[ObservationSpec]) -> int:
    """The rows of one window in each stream, if every step ends an episode."""
    return ROWS_PER_STEP * stream_count * (n_step + max(component.stack_size for component in components))


class ReplayBuffer:
    """Each row holds one frame, with the action and the reward that led to it, or is an episode's `first`.

    A transition is identified by the row that it led to, and `capacity` counts rows. `add` and `sample` may
    run concurrently: `sample` reads only what `publish` has released, which excludes the next step's rows.
    With `cut_traces=True` a batch has all `n_step` later observations, and the target cuts each return.
    Otherwise it has only the last, or with `"exploration"`, the first at which the actor explored.
    The columns named by `components` are added and gathered as stacks of frames.
    """

    def __init__(
        self,
        observation_columns: ColumnSpecs,
        create_sampler: Callable[[StreamStorage], Sampler],
        *,
        capacity: int,
        stream_count: int,
        components: Sequence[ObservationSpec],
        n_step: int,
        gamma: float,
        cut_traces: bool | Literal["exploration"],
        device: torch.device,
        memory_columns: ColumnSpecs | None = None,
        action_column: ColumnSpec = INDEX_COLUMN,
        player_count: int = 1,
    ) -> None:
        self.components = {component.name: component for component in components}
        stack_size = max(component.stack_size for component in components)
        minimum = compute_min_capacity(stream_count, n_step, components)
        require(
            capacity >= minimum, f"replay.capacity is {capacity}; these settings need at least {minimum}."
        )
        self.observation_names, self.stream_capacity = list(observation_columns), capacity // stream_count
        self.stack_size, self.n_step, self.gamma, self.cut_traces = stack_size, n_step, gamma, cut_traces
        length = self.stream_capacity + stack_size + ROWS_PER_STEP
        specs = {
            **observation_columns,
            "action": action_column,
            "greedy_action": action_column,
            **STEP_COLUMNS,
        }
        specs |= memory_columns or {}
        self.storage = StreamStorage(specs, stream_count, length, device)
        self.storage.columns["greedy_action"].fill_(-1)  # it is unknown in migrated rows
        for component in components:
            if component.padding != "reset":
                padding_frame = self.storage.columns[component.name][self.storage.zero_index]
                padding_frame.view(-1).copy_(torch.tensor(component.padding))
        self.sampler, self.device = create_sampler(self.storage).to(device), device
        self.window_offsets = torch.arange(-stack_size, n_step, device=device)
        self.first_flags = torch.tensor([[False], [True]], device=device)
        self.player_count = player_count
        # A player's first transition is complete only at its second turn.
        self.min_step_count = (n_step + (player_count > 1)) * stream_count
        self.step_count = 0
        """The transitions ever added. The trainer counts them, since a replayed graph runs no Python."""

    @staticmethod
    def estimate_bytes(observation_columns: ColumnSpecs, action_column: ColumnSpec, capacity: int) -> int:
        priority: ColumnSpec = (), torch.float32
        specs = [
            *observation_columns.values(),
            action_column,
            action_column,
            *STEP_COLUMNS.values(),
            priority,
        ]
        return capacity * sum(math.prod(shape) * dtype.itemsize for shape, dtype in specs)

    @property
    def can_sample(self) -> bool:
        return self.step_count >= self.min_step_count

    def add(self, time_step: TimeStep[Tensor], decision: dict[str, Tensor]) -> None:
        """Write two rows to every stream, and advance each cursor past those that it needs.

        The rows are the transition, kept where `valid`, and the first observation, kept where `done`.
        `decision` has the `action`, the policy's `greedy_action`, and the memory state in which it chose.
        """
        storage, columns = self.storage, self.storage.columns
        indices = storage.to_indices(storage.cursor + (time_step.valid == self.first_flags))
        for index, observation in zip(
            indices, (time_step.final_observation, time_step.observation), strict=True
        ):
            for name in self.observation_names:
                values = observation[name]
                columns[name].index_copy_(0, index, values[:, -1] if name in self.components else values)
        for name in decision.keys() & columns.keys():
            columns[name].index_put_((indices,), decision[name])
        columns["reward"].index_put_((indices,), time_step.reward)
        columns["terminated"].index_put_((indices,), time_step.terminated)
        columns["first"].index_put_((indices,), self.first_flags)
        storage.cursor.add_(time_step.valid).add_(time_step.done)

    def fill_stream(self, parts: Iterable[tuple[str, slice, Any]], row_count: int) -> None:
        """Make the only stream hold `row_count` rows of whole episodes, from parts of its columns."""
        for name, column in self.storage.columns.items():  # windows read past the last row
            column[row_count : self.storage.zero_index] = name in ("first", "action_mask")
        for name, rows, values in parts:
            self.storage.columns[name][rows] = torch.as_tensor(values, device=self.device)
        self.storage.cursor.fill_(row_count)
        self.sampler.set_range(self.sampler.start, self.storage.cursor)
        self.step_count = max(row_count, self.n_step)

    def publish(self) -> None:
        """Release the transitions with complete windows to the sampler. Call it after each `add`."""
        cursor = self.storage.cursor
        start = self.sampler.start.maximum(cursor - self.stream_capacity)
        self.sampler.set_range(start, start.maximum(cursor - (self.n_step - 1)))

    def sample(self, count: int) -> tuple[Tensor, Batch]:
        """Storage indices, for `sampler.update_priorities`, and their transitions."""
        indices, weights = self.sampler.sample(count)
        return indices, self.gather(indices, weights)

    def gather(self, indices: Tensor, weights: Tensor) -> Batch:
        read, stack_size = self.storage.read, self.stack_size
        window, first, stacks = self._find_stacks(indices, self.window_offsets)
        steps = window[:, stack_size:].contiguous()
        action, reward, next_stacks = read("action", steps), read("reward", steps), stacks[:, 1:]
        discount = torch.where(read("terminated", steps), 0.0, self.gamma)
        has_ended = first[:, stack_size + 1 :]
        if self.player_count > 1 and not action.is_floating_point():
            is_disturbed = read("greedy_action", steps) < 0
            weights = weights * torch.where(is_disturbed[:, 0], DISTURBED_WEIGHT, 1.0)
            has_ended = has_ended | is_disturbed[:, 1:] if self.cut_traces else has_ended
        if self.n_step > 1:
            discount = discount.cumprod(1)
            reward = (reward * pad(discount[:, :-1], (1, 0), value=1.0)).cumsum(1)
        if self.n_step > 1 and self.cut_traces is not True:
            if self.cut_traces == "exploration":
                has_ended = has_ended | ~compare_actions(action, read("greedy_action", steps))[:, 1:]
            last = (~has_ended).cumprod(1).sum(1, keepdim=True)
            reward, discount, next_action = reward.gather(1, last), discount.gather(1, last), action[:, :0]
            next_stacks = next_stacks.gather(1, last.unsqueeze(-1).expand(-1, 1, stack_size))
        elif action.is_floating_point():
            next_action = action[:, 1:].masked_fill(has_ended.unsqueeze(-1), torch.nan)
        else:
            next_action = action[:, 1:].masked_fill(has_ended, -1)
        observation, next_observation = map(self._read_observation, (stacks[:, 0], next_stacks))
        return Batch(observation, action[:, 0], reward, discount, next_observation, next_action, weights)

    def gather_observations(self, indices: Tensor, offset: int) -> Observation:
        """The observations `offset` rows after `indices`."""
        offsets = self.window_offsets[: self.stack_size] + (1 + offset)
        return self._read_observation(self._find_stacks(indices, offsets)[2][:, 0])

    def _find_stacks(self, indices: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rows at consecutive `offsets` from `indices`, their `first` flags, and their stacks."""
        length = self.storage.length
        positions = indices % length
        window = (indices - positions)[:, None] + (positions[:, None] + offsets) % length
        first, stacks = self.storage.read("first", window), window.unfold(1, self.stack_size, 1)
        if self.stack_size > 1:  # frames from before the episode's start are padding
            episodes = first.cumsum(1).unfold(1, self.stack_size, 1)
            stacks = torch.where(episodes == episodes[..., -1:], stacks, self.storage.zero_index)
        return window, first, stacks

    def _read_observation(self, stacks: Tensor) -> Observation:
        """`stacks`, `[..., stack_size]`, are row indices, with `zero_index` before the episode's start."""
        observation = {}
        for name in self.observation_names:
            if (component := self.components.get(name)) is None:
                rows = stacks[..., -1]
            else:
                rows = (
                    stacks
                    if component.stack_size == self.stack_size
                    else stacks[..., -component.stack_size :]
                )
                if component.padding == "reset":
                    is_padding = rows == self.storage.zero_index
                    rows = torch.where(is_padding, rows.gather(-1, is_padding.sum(-1, keepdim=True)), rows)
            observation[name] = self.storage.read(name, rows)
        return (
            observation | {"row": stacks[..., -1].contiguous()}
            if "recurrent" in self.storage.columns
            else observation
        )

    def get_last_frames(self, name: str = "frames") -> Tensor:
        """The newest frame of each stream."""
        return self.storage.read(name, self.storage.to_indices(self.storage.cursor - 1))

    def state_dict(self) -> dict[str, Any]:
        """All but the columns, which `ReplayShardStore` saves incrementally."""
        sampler = self.sampler.state_dict()
        return {"cursor": self.storage.cursor, "step_count": self.step_count, "sampler": sampler}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.storage.cursor.copy_(state["cursor"])
        self.step_count = state["step_count"]
        self.sampler.load_state_dict(state["sampler"])
