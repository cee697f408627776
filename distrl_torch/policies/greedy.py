"""Policies that maximize a score of a critic's return distributions."""

import torch
from torch import Tensor

from ..distributions import Distribution
from ..networks import Critic
from ..risk import Mean, Risk, StaticCVaR
from ..specs import Observation
from .base import Policy

TIE_BREAK_WEIGHT = 0.002
"""The weight of the mean in each score. It separates actions with equal tails, as on a categorical grid."""


def score_returns(risk: Risk, returns: Distribution, observation: Observation) -> Tensor:
    """What a policy maximizes, `[B, ...]`. Static CVaR minimizes `E[max(stock - Z, 0)]`."""
    if isinstance(risk, Mean):
        return risk(returns)
    mean = returns.mean()
    if isinstance(risk, StaticCVaR):
        stock = observation["stock"].view(-1, *[1] * (mean.dim() - 1))
        return TIE_BREAK_WEIGHT * mean - returns.shortfall(stock) / risk.alpha
    return risk(returns) + TIE_BREAK_WEIGHT * mean


class GreedyPolicy(Policy):
    """Takes the unmasked action whose return distribution has the highest score."""

    critic: Critic

    def __init__(self, critic: Critic, risk: Risk) -> None:
        self.critic, self.risk = critic, risk

    def score_actions(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        """`[B, A]`; higher is better."""
        if encoding is None and type(self.risk) is Mean:
            return self.critic.predict_means(observation)
        encoding = self.critic(observation) if encoding is None else encoding
        return score_returns(self.risk, self.critic.to_distribution(encoding), observation)

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        scores = self.score_actions(observation, encoding)
        return torch.where(observation["action_mask"], scores, -torch.inf).argmax(-1)
