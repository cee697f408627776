"""Finite MDPs, as a list of joint outcomes for each state and action."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import TimeLimit
from torch import Tensor

from ..errors import UsageError, require, require_fraction


@dataclass(frozen=True, eq=False, init=False)
class MDP:
    """Outcome `o` of `(s, a)` has a probability, a next state and a reward, and may be terminal.

    These four arrays are `[S, A, O]`; pad short lists with probability 0. Rewards may depend on next states.
    `start` is a state, or a distribution over states.
    """

    probs: Tensor
    next: Tensor
    rewards: Tensor
    terminal: Tensor
    gamma: float
    start: Tensor

    def __init__(
        self, probs: Any, next: Any, rewards: Any, terminal: Any, gamma: float, start: Any = 0
    ) -> None:
        require_fraction("gamma", gamma)
        probs = to_float_tensor(probs, "probs")
        require(probs.dim() == 3, f"probs must have shape [S, A, O], not {tuple(probs.shape)}.")
        state_count, probs = len(probs), normalize_probs(probs, "probs")
        next, rewards = _broadcast_like(next, probs, "next"), _broadcast_like(rewards, probs, "rewards")
        require(rewards.isfinite().all(), "rewards must be finite.")
        valid = (next >= 0) & (next < state_count) & (next % 1 == 0)
        require(valid.all(), f"next must contain state indices from 0 to {state_count - 1}.")
        if np.ndim(start) == 0:
            require(0 <= start < state_count, f"start must be from 0 to {state_count - 1}, not {start}.")
            start = torch.arange(state_count) == start
        start = normalize_probs(to_float_tensor(start, "start"), "start")
        require(start.shape == (state_count,), f"start must be a state or {state_count} probabilities.")
        terminal = _broadcast_like(terminal, probs, "terminal").bool()
        vars(self).update(
            probs=probs, next=next.long(), rewards=rewards, terminal=terminal, gamma=float(gamma), start=start
        )

    @classmethod
    def from_table(cls, table: Any, gamma: float, start: Any = 0) -> MDP:
        """From Gymnasium's `P[s][a] = [(probability, next, reward, terminated), ...]`."""
        try:
            action_count = max(len(table[state]) for state in range(len(table)))
            rows = [table[state][action] for state in range(len(table)) for action in range(action_count)]
            outcome_count = max(map(len, rows))
            padded = [[*outcomes, *[(0, 0, 0, True)] * (outcome_count - len(outcomes))] for outcomes in rows]
            columns = np.array(padded, float).reshape(len(table), action_count, outcome_count, 4)
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(
                "table must define P[s][a] = [(probability, next, reward, terminated), ...] "
                f"for every state and action, indexed from 0 ({error!r})."
            ) from None
        probs, next, rewards, terminal = np.moveaxis(columns, -1, 0)
        return cls(probs, next, rewards, terminal, gamma, start)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        gamma: float,
        *,
        reward_probs: Any = None,
        terminal: Any = (),
        start: Any = 0,
    ) -> MDP:
        """From dense `transitions`, `[S, A, S]`, and `rewards`, `[S, A]` or `[S, A, S]`.

        For random rewards, `rewards` and `reward_probs` have an extra last axis of reward values.
        `terminal` gives the terminal states, as indices or as a boolean mask.
        """
        dense = to_float_tensor(transitions, "transitions")
        require(dense.dim() == 3 and dense.shape[0] == dense.shape[2], "transitions must be [S, A, S].")
        values = to_float_tensor(rewards, "rewards")
        value_probs = torch.ones(1) if reward_probs is None else to_float_tensor(reward_probs, "reward_probs")
        values = values.unsqueeze(-1) if reward_probs is None else values
        require(
            values.shape[:-1] in (dense.shape[:2], dense.shape),
            f"rewards must be [S, A] or [S, A, S] {tuple(dense.shape)}, not {tuple(values.shape[:-1])}.",
        )
        value_probs = normalize_probs(_broadcast_like(value_probs, values, "reward_probs"), "reward_probs")
        is_terminal = torch.zeros(len(dense), dtype=torch.bool)
        is_terminal[torch.as_tensor(np.asarray(terminal) if len(terminal) else np.zeros(0, int))] = True
        dense = normalize_probs(torch.where(is_terminal[:, None, None], 1 / len(dense), dense), "transitions")
        dense = torch.where(is_terminal[:, None, None], torch.eye(len(dense))[:, None], dense)
        probs, next = dense.topk(int((dense > 0).sum(-1).max()))
        values, value_probs = (
            tensor.unsqueeze(2) if tensor.dim() == 3 else tensor.take_along_dim(next.unsqueeze(-1), 2)
            for tensor in (values, value_probs)
        )
        values = values * ~is_terminal[:, None, None, None]
        tensors = torch.broadcast_tensors(probs.unsqueeze(-1) * value_probs, next.unsqueeze(-1), values)
        probs, next, values = (tensor.flatten(2) for tensor in tensors)
        return cls(probs, next, values, is_terminal[next], gamma, start)

    @property
    def states(self) -> int:
        return self.probs.shape[0]

    @property
    def actions(self) -> int:
        return self.probs.shape[1]

    @cached_property
    def discounts(self) -> Tensor:
        """`[S, A, O]`: gamma, or 0 for a terminal outcome."""
        return self.gamma * (~self.terminal).double()

    def uniform_policy(self) -> Tensor:
        return torch.full((self.states, self.actions), 1 / self.actions, dtype=torch.float64)

    def validate_policy(self, policy: Any) -> tuple[MDP, Tensor]:
        """Return this MDP and the validated `policy`. At gamma = 1, reward-free states become terminal."""
        policy, shape = to_float_tensor(policy, "policy"), (self.states, self.actions)
        require(policy.shape == shape, f"policy has shape {tuple(policy.shape)}, not [S, A] = {shape}.")
        policy = normalize_probs(policy, "policy")
        if self.gamma < 1:
            return self, policy
        possible = policy.unsqueeze(-1) * self.probs > 0
        reaches_reward = self._can_reach(self.rewards != 0, possible)
        terminal = self.terminal | ~reaches_reward[self.next]
        episodic = MDP(self.probs, self.next, self.rewards, terminal, 1, self.start)
        divergent = ~episodic._can_reach(episodic.terminal, possible)
        require(
            not divergent.any(),
            f"With gamma = 1 the return from state {divergent.int().argmax()} does not converge, because "
            "it yields nonzero rewards and never terminates. Use gamma < 1, or add terminal outcomes.",
        )
        return episodic, policy

    def env(self, max_episode_steps: int | None = 1000) -> gymnasium.Env[int, int]:
        """This MDP as a Gymnasium environment. Pass `mdp.env` itself to `Agent`."""
        from .env import MDPEnv

        return TimeLimit(MDPEnv(self), max_episode_steps) if max_episode_steps else MDPEnv(self)

    def _can_reach(self, outcomes: Tensor, possible: Tensor) -> Tensor:
        reaches, ongoing = (outcomes & possible).flatten(1).any(1), possible & ~self.terminal
        while not torch.equal(updated := reaches | (ongoing & reaches[self.next]).flatten(1).any(1), reaches):
            reaches = updated
        return reaches


def to_float_tensor(array: Any, name: str) -> Tensor:
    try:
        return torch.from_numpy(np.asarray(array.cpu() if isinstance(array, Tensor) else array).astype(float))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be a rectangular array of numbers ({error}).") from None


def normalize_probs(probs: Tensor, name: str) -> Tensor:
    """Validate that `probs` sums to 1 within float32 precision, and renormalize it."""
    total = probs.sum(-1)
    invalid = ~((total - 1).abs() < 1e-5) | (probs < 0).any(-1)
    if invalid.any():
        index = tuple(invalid.nonzero()[0].tolist())
        raise UsageError(
            f"{name}{list(index) or ''} has probabilities {probs[index].tolist()!s:.80}, with sum "
            f"{total[index]:.6g}: they must be non-negative and sum to 1."
        )
    return probs / total.unsqueeze(-1)


def _broadcast_like(array: Any, reference: Tensor, name: str) -> Tensor:
    tensor = to_float_tensor(array, name)
    try:
        return tensor.expand_as(reference)
    except RuntimeError:
        raise UsageError(f"{name} has shape {tuple(tensor.shape)}, not {tuple(reference.shape)}.") from None
