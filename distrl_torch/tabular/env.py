"""A finite MDP as a tensor environment."""

from typing import Any

import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from ..tensor_envs import States, TensorEnv
from .mdp import MDP


class MDPEnv(TensorEnv):
    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self.observation_space: Any = Discrete(mdp.states)
        self.action_space: Any = Discrete(mdp.actions)
        self.start_cdf, self.outcome_cdf = _compute_cdf(mdp.start), _compute_cdf(mdp.probs)
        self.next_states, self.rewards, self.terminal = mdp.next, mdp.rewards, mdp.terminal

    def create_states(self, noise: Tensor) -> States:
        return {"index": torch.searchsorted(self.start_cdf, noise, right=True)[:, 0]}

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        pair = states["index"], actions
        outcome = *pair, torch.searchsorted(self.outcome_cdf[pair], noise, right=True)[:, 0]
        return {"index": self.next_states[outcome]}, self.rewards[outcome], self.terminal[outcome]

    def observe_states(self, states: States) -> Tensor:
        return states["index"]


def _compute_cdf(probs: Tensor) -> Tensor:
    cumulative = probs.cumsum(-1)
    return cumulative / cumulative[..., -1:]
