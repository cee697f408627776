"""The acting loop of training, evaluation and video."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..capture import ActorStream, Backend, CapturedFunction, DeviceCalls, run_calls
from ..envs import VectorEnv
from ..replay import ReplayBuffer
from ..replay.storage import INDEX_COLUMN, ColumnSpec
from ..specs import Observation, TimeStep, map_arrays
from .actor import Actor, copy_acting_rows
from .stack_check import require_stack_order


class Collector:
    """Steps a vector environment. After `reset` or `step`, the actor is already computing the next actions.

    The device's part of a step is one captured function, `device_step`: it uploads the time step from pinned
    memory, writes it to any `replay`, updates the memory state, acts, and downloads the actions.
    `create_env` takes the training step from which the environments' seeds are derived.
    """

    env: VectorEnv

    def __init__(
        self,
        actor: Actor,
        create_env: Callable[[int], VectorEnv],
        stream: ActorStream,
        backend: Backend,
        replay: ReplayBuffer | None = None,
        action_column: ColumnSpec = INDEX_COLUMN,
    ) -> None:
        self.actor, self.create_env, self.stream, self.replay = actor, create_env, stream, replay
        self.device, self.is_pinned = stream.device, stream.device.type == "cuda"
        self.action = torch.zeros(actor.count, *action_column[0], dtype=action_column[1], device=self.device)
        self.decision = {"action": self.action, "greedy_action": self.action.clone()} | {
            name: state  # a history is rebuilt from the replay's frames
            for name, state in actor.memory_state.items()
            if name == "recurrent" or name not in actor.context_state
        }
        self.host_decision = map_arrays(
            lambda array: array.cpu().pin_memory() if self.is_pinned else array, self.decision
        )
        self.host_step: Any = None
        self.inferred_stacks = (
            [spec for spec in replay.components.values() if spec.is_stack_inferred] if replay else []
        )
        self.device_step = CapturedFunction(self._run_device_step, backend)
        self.is_open, self.seed_step = False, 0
        self.env_snapshot: Any = None

    def reset(self, seed_step: int = 0) -> TimeStep[np.ndarray]:
        """Create the environments. Episodes that are running in the replay end as truncations."""
        self.env, self.is_open, self.seed_step = self.create_env(seed_step), True, seed_step
        return run_calls(self._process_step(make_initial_step(self.env.reset())))

    def step(self) -> TimeStep[np.ndarray]:
        self.begin_step()
        return run_calls(self.finish_step())

    def begin_step(self) -> None:
        """Other work can run from here to `finish_step`, while the environments step."""
        self.env.step_async(self.wait_for_actions())

    def finish_step(self) -> DeviceCalls[TimeStep[np.ndarray]]:
        return (yield from self._process_step(self.env.step_wait()))

    def wait_for_actions(self) -> np.ndarray:
        self.stream.synchronize()
        return self.decision_arrays["action"].copy()

    @functools.cached_property
    def decision_arrays(self) -> dict[str, np.ndarray]:
        """Views of `host_decision`, which are valid from `wait_for_actions` to the end of the step."""
        return {name: tensor.numpy() for name, tensor in self.host_decision.items()}

    @functools.cached_property
    def step_arrays(self) -> Any:
        """Views of `host_step`."""
        return map_arrays(Tensor.numpy, self.host_step)

    def release_views(self) -> None:
        """Call it after the tensors have moved to other memory."""
        for name in ("decision_arrays", "step_arrays"):
            vars(self).pop(name, None)

    def upload_observation(self, observation: dict[str, np.ndarray]) -> Observation:
        return {name: torch.tensor(array, device=self.device) for name, array in observation.items()}

    def record_and_act(self, time_step: TimeStep[Tensor]) -> None:
        if self.replay and self.replay.device == self.device:
            self.replay.add(time_step, self.decision)
        observation = time_step.observation
        self.actor.update_memory(observation, time_step.reward, time_step.terminated, time_step.done)
        copy_acting_rows(
            self.decision, self.actor.policy.decide(observation | self.actor.memory_state), observation
        )

        if self.replay and self.replay.player_count > 1 and not self.action.is_floating_point():
            self._mark_disturbed_players(observation["is_acting"].view(self.replay.player_count, -1))

    def _mark_disturbed_players(self, is_acting: Tensor) -> None:
        """A transition in which another player explores is off-policy. Its `greedy_action` becomes -1."""
        greedy_action = self.decision["greedy_action"].view_as(is_acting)
        has_explored = (is_acting & (self.action.view_as(is_acting) != greedy_action)).any(0)
        greedy_action.masked_fill_(has_explored & ~is_acting, -1)

    def restore(self) -> bool:
        """Recreate the environments from `env_snapshot`. False unless they reach the replay's last frames."""
        if not (self.env_snapshot and self.replay):
            return False
        self.env, self.is_open = self.create_env(self.seed_step), True
        observation = self.env.restore_snapshot(self.env_snapshot)
        if observation is None or not all(
            np.array_equal(observation[name][:, -1], self.replay.get_last_frames(name).cpu().numpy())
            for name in self.replay.components
        ):
            self.close()
        return self.is_open

    def close(self, keep_episodes: bool = False) -> None:
        """End the environments' threads and processes. With `keep_episodes`, `restore` can continue them."""
        if self.is_open:
            self.stream.synchronize()
            self.is_open, self.env_snapshot = False, self.env.get_snapshot() if keep_episodes else None
            self.env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "decision": self.decision,
            **({"context": self.actor.context_state} if self.actor.context_state else {}),
            "seed_step": self.seed_step,
            "env_snapshot": self.env.get_snapshot() if self.is_open else self.env_snapshot,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for decision in (self.decision, self.host_decision):
            map_arrays(Tensor.copy_, decision, state["decision"])
        map_arrays(Tensor.copy_, self.actor.context_state, state.get("context"))
        self.seed_step, self.env_snapshot = state["seed_step"], state["env_snapshot"]

    def _process_step(self, time_step: TimeStep[np.ndarray]) -> DeviceCalls[TimeStep[np.ndarray]]:
        if "raw" in time_step.observation:  # a fixed policy draws its actions
            annotated = []
            yield lambda: annotated.append(self.actor.policy.annotate_step(time_step))
            time_step = annotated[0]
        if self.host_step is None:
            self._allocate_buffers(time_step)
        else:
            for spec in self.inferred_stacks:
                require_stack_order(spec, self.step_arrays.observation[spec.name], time_step)
        for buffer, array in zip(self.step_arrays.list_arrays(), time_step.list_arrays(), strict=True):
            buffer[...] = array
        if self.replay and self.replay.device != self.device:
            self.replay.add(self.host_step, self.host_decision)
        with self.stream.activate():
            yield self.device_step
        return time_step

    def _allocate_buffers(self, time_step: Any) -> None:
        def allocate_like(array: np.ndarray) -> Tensor:
            return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=self.is_pinned)

        self.host_step = map_arrays(
            allocate_like, time_step._replace(reward=time_step.reward.astype(np.float32))
        )
        self.device_inputs = map_arrays(lambda host: host.to(self.device), self.host_step)
        pairs = zip(self.device_inputs.list_arrays(), self.host_step.list_arrays(), strict=True)
        self.uploads = [(device, host) for device, host in pairs if device is not host]

    @torch.inference_mode()
    def _run_device_step(self) -> None:
        for device, host in self.uploads:
            device.copy_(host, non_blocking=True)
        self.record_and_act(self.device_inputs)
        self._download_decision()

    def _download_decision(self) -> None:
        for name, host in self.host_decision.items() if self.is_pinned else ():
            host.copy_(self.decision[name], non_blocking=True)


def make_initial_step(observation: dict[str, np.ndarray]) -> TimeStep[np.ndarray]:
    zeros = np.zeros(len(observation["action_mask"]))
    false = zeros.astype(bool)
    return TimeStep(observation, observation, zeros, zeros, false, ~false, false)
