"""A dataset as the rows of one replay stream, with a policy's action at each observation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..agent import Agent
from ..datasets import Dataset
from ..envs.logged import encode_episodes
from ..errors import require
from ..policies import FixedPolicy
from ..replay import ReplayBuffer, UniformSampler
from ..replay.buffer import compute_min_capacity
from ..specs import ObservationSpec, map_arrays
from .policies import build_fixed_policy

CHUNK_ROWS = 1024
STOCK = ObservationSpec((1,), "float32", category_counts=(0,), name="logged_stock")


class PolicyRows:
    """Row `r` is an observation. Unless it is an episode's `first`, it also holds the step from row `r - 1`.

    The action of a stochastic policy is sampled once for each row. Static CVaR's stock follows the logged
    rewards, and is one more component of the observation, so that every policy is Markov.
    """

    def __init__(self, dataset: Dataset, policy: Any, gamma: float, rng: np.random.Generator) -> None:
        agent = policy if isinstance(policy, Agent) else None
        if agent and agent.config.dataset:
            agent.config.dataset.require_same_names(dataset)
        fixed = agent.policy if agent else build_fixed_policy(dataset, policy)
        self.spec = spec = fixed.spec if isinstance(fixed, FixedPolicy) else policy.config.spec
        require(
            not (agent and agent.critic.recurrence),
            "Off-policy evaluation does not support an agent with memory=gru.",
        )
        self.components = [
            *(agent.config.components if agent else spec.components),
            *[STOCK] * bool(agent and agent.state.memory.state_names),
        ]
        self.count, self.gamma = dataset.step_count + dataset.episode_count, gamma
        self.lengths = dataset.episode_lengths
        self.starts = np.cumsum(self.lengths + 1) - self.lengths - 1
        self.episodes = np.repeat(np.arange(dataset.episode_count), self.lengths + 1)
        self.replay = self._allocate_replay()
        self.replay.fill_stream(encode_episodes(dataset, spec), self.count)
        self.columns = {
            name: column[: self.count].numpy() for name, column in self.replay.storage.columns.items()
        }
        self.columns["episode"][:] = self.episodes
        if isinstance(fixed, FixedPolicy):
            self.columns["policy_action"][:] = fixed.sample_logged_actions(
                dataset, self.columns["action_mask"], rng
            )
        else:
            self._record_agent_actions(policy)
        self.columns["greedy_action"][1:] = self.columns["policy_action"][:-1]

    def _allocate_replay(self) -> ReplayBuffer:
        shape, dtype = self.spec.action.encoding
        action_column = shape, getattr(torch, dtype)
        columns = {spec.name: (spec.frame_shape, getattr(torch, spec.dtype)) for spec in self.components}
        columns |= {"action_mask": ((self.spec.action.count,), torch.bool), "episode": ((), torch.int64)}
        return ReplayBuffer(
            columns | {"policy_action": action_column},
            UniformSampler,
            capacity=self.count + compute_min_capacity(1, 1, self.components),
            stream_count=1,
            components=self.components,
            n_step=1,
            gamma=self.gamma,
            cut_traces=False,
            device=torch.device("cpu"),
            action_column=action_column,
        )

    @torch.no_grad()
    def _record_agent_actions(self, agent: Agent) -> None:
        if STOCK in self.components:
            state = agent.state.memory.create_state(len(self.starts))
            for step in range(self.lengths.max() + 1):
                rows = self.starts + np.minimum(step, self.lengths)
                if step:
                    reward = torch.tensor(self.columns["reward"][rows], device=agent.device)
                    state = agent.state.memory.advance_state(state, reward)
                is_running = step <= self.lengths
                self.columns[STOCK.name][rows[is_running], 0] = state["stock"].numpy(force=True)[is_running]
        for indices in torch.arange(self.count).split(CHUNK_ROWS):
            observation = self.read_observations(indices, agent.device)
            if STOCK.name in observation:
                observation["stock"] = observation[STOCK.name].flatten()
            self.columns["policy_action"][indices.numpy()] = agent.policy.select_action(observation).numpy(
                force=True
            )

    def read_observations(self, indices: Any, device: torch.device) -> dict[str, Tensor]:
        observation = self.replay.gather_observations(torch.as_tensor(indices), 0)
        return map_arrays(lambda array: array.to(device), observation)
