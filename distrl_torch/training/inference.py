"""Act and predict in the user's own loop, on one observation or on a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..distributions import Distribution
from ..envs import EnvSpec
from ..envs.batches import ObservationBatch
from ..errors import require
from ..memory import Context, Memory
from ..memory.context import select_rows
from ..networks import Critic
from ..policies import FixedPolicy, Policy
from ..specs import Observation
from .actor import Actor

MAX_CHUNK_ROWS, MAX_CHUNK_ENTRIES = 2048, 2**22
"""The limits of one forward pass, which bound the memory of its activations."""


class InferencePolicy:
    """Encodes observations for `policy`, and decodes its actions. Each row of a batch is one episode."""

    def __init__(
        self, policy: Policy, memory: Memory, context: Context, spec: EnvSpec, device: torch.device, seed: int
    ) -> None:
        self.policy, self.memory, self.context, self.spec = policy, memory, context, spec
        self.device, self.rng = device, np.random.default_rng(seed)
        self.actor: Actor | None = None
        """The memory states of the running episodes. None before they start, or if the memory is empty."""
        self.is_starting = np.zeros(0, bool)
        self.last_observation: Observation = {}
        self.has_state = bool(memory.state_names or context.create_state(0))

    def reset(self, done: Any = None) -> None:
        if done is None:
            self.actor = None
        elif self.actor:
            flags = np.ravel(done).astype(bool)
            require(
                len(flags) == self.actor.count,
                f"`done` has {len(flags)} entries for {self.actor.count} running episodes.",
            )
            self.is_starting |= flags

    @torch.no_grad()
    def predict_distribution(self, critic: Critic, raw_observation: Any, action: Any = None) -> Distribution:
        """Of `action`. The default is every discrete action, or the policy's continuous one."""
        batch = ObservationBatch(self.spec, raw_observation)
        arrays = batch.encode()
        if action is not None:
            arrays["action"] = self.spec.action.encode_actions(action, batch.size)
        elif self.spec.is_continuous and isinstance(self.policy, FixedPolicy):
            arrays["action"] = self._sample_fixed_policy(self.policy, batch, batch.encode_masks(None))

        def compute_outputs(observation: Observation) -> Tensor:
            encoding = critic(observation)
            if "action" in observation:
                return critic.compute_outputs(encoding, observation["action"])
            if self.spec.is_continuous:
                return critic.compute_outputs(encoding, self.policy.select_action(observation))
            return encoding

        observation = self._to_tensors(arrays)
        outputs = self._apply_in_chunks(compute_outputs, observation | self._preview_memory(observation))
        returns = critic.impute_outputs(outputs[0] if batch.is_single else outputs)
        # Atoms are built lazily, and training changes the normalizer in place.
        return returns.affine(critic.normalizer.shift.clone(), critic.normalizer.scale.clone())

    @torch.inference_mode()
    def select_action(self, raw_observation: Any, mask: Any, reward: Any) -> Any:
        batch, action = ObservationBatch(self.spec, raw_observation), self.spec.action
        flags = batch.encode_masks(mask)
        observation = self._to_tensors(batch.encode() | {"action_mask": flags})
        observation |= self._advance_memory(observation, reward)
        if isinstance(self.policy, FixedPolicy):
            encoded = self._sample_fixed_policy(self.policy, batch, flags)
        else:
            encoded = self._apply_in_chunks(self.policy.select_action, observation).cpu().numpy()
        return (
            action.decode_action(encoded[0].tolist()) if batch.is_single else action.decode_actions(encoded)
        )

    def _sample_fixed_policy(
        self, policy: FixedPolicy, batch: ObservationBatch, masks: np.ndarray
    ) -> np.ndarray:
        uniform = self.rng.random(batch.size).tolist()
        return np.array([*map(policy.sample_action, batch.list_rows(), masks, uniform)])

    def _to_tensors(self, arrays: dict[str, np.ndarray]) -> Observation:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _apply_in_chunks(self, function: Callable[[Observation], Tensor], observation: Observation) -> Tensor:
        count = len(observation["frames"])
        entries = sum(array.numel() for array in observation.values()) // count
        size = min(max(MAX_CHUNK_ENTRIES // entries, 1), MAX_CHUNK_ROWS)
        results = [
            function(
                {name: array[start : start + size].to(self.device) for name, array in observation.items()}
            )
            for start in range(0, count, size)
        ]
        return torch.cat(results) if len(results) > 1 else results[0]

    def _upload_components(self, observation: Observation) -> Observation:
        return {spec.name: observation[spec.name].to(self.device) for spec in self.spec.components}

    def _advance_memory(self, observation: Observation, reward: Any) -> Observation:
        if not self.has_state:
            return {}
        count = len(observation["frames"])
        if self.actor is None or self.is_starting.all():
            self.actor, self.is_starting = (
                Actor(self.policy, self.memory, count, context=self.context),
                np.ones(count, bool),
            )
        self._require_episode_count(count)
        rewards = torch.zeros(count, device=self.device)
        if self.memory.state_names and not self.is_starting.all():
            require(
                reward is not None,
                "Static CVaR needs every reward: call act(obs, reward=r) with the last step's reward, "
                "and reset() between episodes.",
            )
            rewards = torch.as_tensor(reward, dtype=torch.float32, device=self.device).flatten()
            require(len(rewards) == count, f"`reward` has {len(rewards)} entries for {count} observations.")
            require(rewards.isfinite().all(), "reward must be a finite number, not NaN or infinity.")
        resets, self.is_starting = torch.tensor(self.is_starting, device=self.device), np.zeros(count, bool)
        self.last_observation = self._upload_components(observation) if self.actor.context_state else {}
        self.actor.update_memory(
            self.last_observation, rewards.sign() if self.spec.clips_rewards else rewards, resets, resets
        )
        return self.actor.memory_state

    def _preview_memory(self, observation: Observation) -> Observation:
        """The state of the last `select_action` if it saw `observation`, and otherwise the next state."""
        if not self.has_state:
            return {}
        count, components = len(observation["frames"]), self._upload_components(observation)
        state = self.memory.create_state(count) | self.context.create_state(count)
        is_repeated = torch.zeros(count, dtype=torch.bool, device=self.device)
        if self.actor:
            if self.actor.count > 1:
                self._require_episode_count(count)
            starts = torch.tensor(self.is_starting, device=self.device)
            state = {
                name: select_rows(starts, state[name], value)
                for name, value in self.actor.memory_state.items()
            }
            is_repeated |= ~starts
            for name, last in self.last_observation.items():
                is_repeated &= (components[name] == last).flatten(1).all(1)
        advanced = self.context.add_observation(state, components)
        return state | {
            name: select_rows(is_repeated, state[name], value) for name, value in advanced.items()
        }

    def _require_episode_count(self, count: int) -> None:
        require(
            count == len(self.is_starting),
            f"`act` is running {len(self.is_starting)} episode(s), each with its own memory, and this call "
            f"has {count} observation(s). Pass one for each episode, or call reset() first.",
        )
