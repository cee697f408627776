"""Multi-step returns of one policy, cut from the recorded trajectories of a replay."""

from typing import Any

import torch
from torch import Tensor

from ..memory import Memory
from ..networks import Critic
from ..networks.recurrence import unroll_windows
from ..policies import Policy
from ..replay import ReplayBuffer
from ..replay.windows import read_windows
from ..specs import Batch, Observation, compare_actions, map_arrays

MAX_RETURN_STEPS = 64
UNROLL_STEPS = 256


class RecordedPolicy(Policy):
    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        return observation["policy_action"]


class OnPolicyReturns:
    """The newest `row_count` rows of each stream, as returns that are cut at the first exploratory action.

    Each return bootstraps with the greedy action that the actor recorded there, or with that of `policy`
    where the actor took no action: at a truncation, and at the newest observation. A learned continuous
    action is always that of `policy`: its returns have one step, so recorded actions would describe a policy
    that switches among old ones at every step.
    """

    def __init__(
        self,
        replay: ReplayBuffer,
        row_count: int,
        policy: Policy,
        memory: Memory,
        critic: Critic | None = None,
    ) -> None:
        """`critic` gives the device of the batches, and any recurrent states."""
        self.replay, self.memory, storage = replay, memory, replay.storage
        self.device = critic.normalizer.scale.device if critic else replay.device
        row_count = min(row_count, replay.stream_capacity)
        positions = storage.cursor + torch.arange(-row_count, 0, device=replay.device)[:, None]
        is_stored = positions >= replay.sampler.start.maximum(storage.cursor - replay.stream_capacity)
        rows = storage.to_indices(positions)  # [row_count, E]
        first, terminated = storage.read("first", rows), storage.read("terminated", rows)
        greedy_action = storage.read("greedy_action", rows)
        is_transition = is_stored & ~first
        if not greedy_action.is_floating_point():
            is_transition &= greedy_action >= 0  # -1 in migrated rows, and where another player explored
        # `roll` aligns each row with the transition that starts from its observation.
        next_action, has_next_action = greedy_action.roll(-1, 0), is_transition.roll(-1, 0)
        has_next_action[-1:] = False
        if next_action.is_floating_point() and policy.critic:
            has_next_action.zero_()
        is_greedy = compare_actions(next_action, storage.read("action", rows).roll(-1, 0))
        continues = ~terminated & has_next_action & is_greedy

        self.indices, starts = rows[is_transition], is_transition.flatten().nonzero().flatten()
        rewards, last = storage.read("reward", rows).flatten(), starts
        self.reward, self.discount = rewards[starts], torch.full_like(rewards[starts], replay.gamma)
        for _ in range(MAX_RETURN_STEPS - 1):
            extends = continues.flatten()[last]
            last = last + rows.shape[1] * extends
            self.reward += extends * self.discount * rewards[last]
            self.discount = torch.where(extends, self.discount * replay.gamma, self.discount)
        self.discount *= ~terminated.flatten()[last]
        self.next_indices, next_action = rows.flatten()[last], next_action.flatten(0, 1)
        next_action[~has_next_action.flatten()] = 0

        self.first_positions = positions[0] - 1
        self.states = self._unroll_states(critic, rows) if "recurrent" in storage.columns else None
        needs_action = (is_transition & ~terminated & ~has_next_action).flatten()
        for chunk in needs_action.nonzero().flatten().split(256) if needs_action.any() else ():
            observation = self._read_observation(rows.flatten()[chunk], is_after_step=True)
            next_action[chunk] = policy.select_action(observation).to(replay.device)
        self.next_action = next_action[last]

    def sample(self, count: int) -> Batch:
        return self.read_batch(torch.randint(len(self.indices), (count,), device=self.replay.device))

    def read_batch(self, chosen: Tensor) -> Batch:
        indices = self.indices[chosen]
        action, reward, discount, next_action = (
            tensor.to(self.device)
            for tensor in (
                self.replay.storage.read("action", indices),
                self.reward[chosen, None],
                self.discount[chosen, None],
                self.next_action[chosen],
            )
        )
        next_observation = self._read_observation(self.next_indices[chosen], is_after_step=True)
        next_observation["policy_action"] = next_action
        return Batch(
            observation=self._read_observation(indices, is_after_step=False),
            action=action,
            reward=reward,
            discount=discount,
            next_observation=map_arrays(lambda array: array.unsqueeze(1), next_observation),
            next_action=action[:, None][:, :0],
            weight=torch.ones(len(chosen), device=self.device),
        )

    def _read_observation(self, indices: Tensor, is_after_step: bool) -> Observation:
        """The observation and the memory state before or after the transitions at `indices`."""

        def read(name: str) -> Tensor:
            return self.replay.storage.read(name, indices).to(self.device)

        observation = self.replay.gather_observations(indices, 0 if is_after_step else -1)
        state = {name: read(name) for name in self.memory.state_names}
        state = self.memory.advance_state(state, read("reward")) if is_after_step else state
        if self.states is not None:
            streams, length = indices // self.replay.storage.length, self.replay.storage.length
            offsets = (observation["row"] - self.first_positions[streams]) % length
            state["recurrent"] = self.states[streams.to(self.device), offsets.to(self.device)]
        return map_arrays(lambda array: array.to(self.device), observation) | state

    def _unroll_states(self, critic: Any, rows: Tensor) -> Tensor:
        """`[E, 1 + row_count, H]`, by today's weights. The stored states are those of older ones."""
        states: list[Tensor] = []
        for start in range(-len(rows), 0, UNROLL_STEPS):
            offsets = torch.arange(start, min(start + UNROLL_STEPS, 0) + 1, device=rows.device)
            windows = map_arrays(
                lambda array: array.to(self.device), read_windows(self.replay, rows[-1, :, None], offsets)
            )
            unrolled = unroll_windows(
                critic, windows._replace(initial_state=states[-1][:, -1]) if states else windows
            )
            states.append(unrolled[:, bool(states) :])
        return torch.cat(states, 1)
