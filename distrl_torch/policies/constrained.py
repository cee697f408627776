"""A policy that stays near the logged actions."""

import math

import torch
from torch import Tensor

from ..networks import Critic
from ..risk import Risk
from ..specs import Observation
from .greedy import GreedyPolicy

EXCLUSION_PENALTY = 1e6
"""In normalized returns. Unlike infinity, it leaves the action mask able to exclude more."""


class ConstrainedPolicy(GreedyPolicy):
    """Adds `weight` times each action's log-probability under `behavior` to its normalized score.

    It also excludes each action whose probability is under `min_ratio` of the likeliest one's, as discrete
    BCQ does (Fujimoto et al. 2019). Neither changes the critic's targets from returns.
    """

    def __init__(self, critic: Critic, risk: Risk, behavior: Critic, weight: float, min_ratio: float) -> None:
        super().__init__(critic, risk)
        self.behavior, self.weight = behavior, weight
        self.min_log_ratio = math.log(min_ratio) if min_ratio else -math.inf

    def score_actions(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        logits = self.behavior(observation).squeeze(-1)
        if "action_mask" in observation:  # an exported policy has none
            logits = torch.where(observation["action_mask"], logits, -1e30)
        log_ratios = logits - logits.amax(-1, keepdim=True)
        bonus = torch.where(log_ratios < self.min_log_ratio, -EXCLUSION_PENALTY, self.weight * log_ratios)
        return super().score_actions(observation, encoding).addcmul(bonus, self.critic.normalizer.scale)
