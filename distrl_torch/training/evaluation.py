"""Run whole episodes without learning."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from ..distributions import Distribution
from ..networks import Critic
from ..policies import Policy, predict_distribution
from ..specs import Observation, TimeStep, map_arrays
from .collector import Collector


@dataclass(frozen=True)
class Evaluation:
    """One entry for each episode, in the order of their seeds."""

    returns: np.ndarray
    """Undiscounted sums of raw rewards."""
    discounted: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray
    """Whether a time limit ended the episode."""
    protocol: str
    predicted: Distribution
    """The predicted return distribution at the first step."""
    realized: np.ndarray
    """The return that `predicted` describes: of clipped rewards on Atari, and bootstrapped at a time limit
    with one sample of the prediction there."""
    bootstrap_discounts: np.ndarray
    """The discount of that sample; 0 for an episode that terminated."""
    max_steps: float = math.inf
    """The limit on the steps of an episode, if the environment declares none."""

    @property
    def cut_count(self) -> int:
        """The number of episodes that were truncated at `max_steps`, so that their scores are incomplete."""
        return int((self.truncated & (self.lengths == self.max_steps)).sum())

    def __repr__(self) -> str:
        cuts = f", {self.cut_count} cut at {self.max_steps:,} steps" if self.cut_count else ""
        return f"Evaluation({len(self.returns)} episodes, mean return {self.returns.mean():.4g}{cuts})"


class EpisodeTooLongError(Exception):
    """An episode has reached the `max_length` of `Evaluator.run`."""


class Evaluator:
    """Environment `e` of `E` runs episodes `e`, `e + E`, ..., so short episodes are not overrepresented."""

    def __init__(
        self,
        collector: Collector,
        critic: Critic,
        policy: Policy,
        gamma: float,
        episodes: int,
        player_count: int = 1,
    ) -> None:
        self.collector, self.actor, self.critic, self.policy = collector, collector.actor, critic, policy
        self.gamma, self.episodes = gamma, episodes
        self.episode_indices, self.discounts = np.arange(self.actor.count), np.ones(self.actor.count)
        self.env_count = self.actor.count // player_count
        self.episode_indices[self.env_count :] = episodes  # of a game, only the first stream is scored
        # Environments that have run all of their episodes write to one extra entry.
        self.returns, self.discounted, self.realized, self.bootstrap_discounts = np.zeros((4, episodes + 1))
        self.lengths, self.truncated = np.zeros(episodes + 1, int), np.zeros(episodes + 1, bool)
        self.initial_outputs: list[tuple[np.ndarray, Tensor]] = []

    @torch.no_grad()
    def run(self, protocol: str, poll: Callable[[], None], max_length: float = math.inf) -> Evaluation:
        """`poll` is called at every step, and may raise to stop."""
        time_step = self.collector.reset()
        while (unfinished := self.episode_indices < self.episodes).any():
            poll()
            if self.lengths[:-1].max() >= max_length:
                raise EpisodeTooLongError
            if (starting := unfinished & time_step.done).any():
                self._predict_initial_returns(time_step, starting)
            memory_state = map_arrays(Tensor.clone, self.actor.memory_state)
            time_step = self.collector.step()
            self._record_step(time_step, unfinished, memory_state)
        indices, all_outputs = zip(*self.initial_outputs, strict=True)
        return Evaluation(
            returns=self.returns[:-1],
            discounted=self.discounted[:-1],
            lengths=self.lengths[:-1],
            truncated=self.truncated[:-1],
            protocol=protocol,
            predicted=self.critic.to_distribution(torch.cat(all_outputs)[np.concatenate(indices).argsort()]),
            realized=self.realized[:-1],
            bootstrap_discounts=self.bootstrap_discounts[:-1],
        )

    def _predict_initial_returns(self, time_step: TimeStep[np.ndarray], starting: np.ndarray) -> None:
        rows = itemgetter(torch.as_tensor(np.flatnonzero(starting), device=self.collector.device))
        observation = self.collector.upload_observation(time_step.observation) | self.actor.memory_state
        encoding = self.critic(map_arrays(rows, observation))
        outputs = self.critic.compute_outputs(encoding, rows(self.collector.action))
        self.initial_outputs.append((self.episode_indices[starting], outputs))

    def _record_step(
        self, time_step: TimeStep[np.ndarray], unfinished: np.ndarray, state: Observation
    ) -> None:
        """`state` is the memory's state before the step."""
        entries = self.episode_indices.clip(max=self.episodes)
        self.returns[entries] += time_step.raw_reward
        self.discounted[entries] += self.gamma ** self.lengths[entries] * time_step.raw_reward
        self.realized[entries] += self.discounts * time_step.reward
        self.lengths[entries] += time_step.valid
        self.discounts *= self.gamma**time_step.valid * ~time_step.terminated
        if (truncated := unfinished & time_step.done & ~time_step.terminated).any():
            reward = torch.tensor(time_step.reward, dtype=torch.float32, device=self.collector.device)
            final = self.collector.upload_observation(time_step.final_observation)
            final |= self.actor.memory.advance_state(state, reward) | self.actor.context.add_observation(
                state, final
            )
            remainder = predict_distribution(self.critic, self.policy, final)
            sample = (remainder.sample() if self.critic.sketch.size > 1 else remainder.mean()).cpu().numpy()
            self.realized[entries[truncated]] += (self.discounts * sample)[truncated]
            self.bootstrap_discounts[entries[truncated]] = self.discounts[truncated]
            self.truncated[entries[truncated]] = True
        self.discounts[time_step.done] = 1
        self.episode_indices += self.env_count * time_step.done
