"""Policies of continuous actions: an actor's network, or a search for the best score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Constant
from ..networks import ContinuousCritic, GaussianActor
from ..risk import Risk
from ..specs import Observation
from .base import Policy
from .greedy import score_returns


@dataclass(frozen=True)
class ActionScorer:
    """The members' mean score of an action or, if `is_pessimistic`, their lowest."""

    critic: ContinuousCritic
    risk: Risk
    is_pessimistic: bool

    def __call__(self, observation: Observation, encoding: Tensor, action: Tensor) -> Tensor:
        returns = self.critic.to_member_distributions(self.critic.compute_outputs(encoding, action))
        scores = score_returns(self.risk, returns, observation)
        return scores.amin(-1) if self.is_pessimistic else scores.mean(-1)


class ContinuousPolicy(Policy):
    """A policy that maximizes `score`."""

    critic: ContinuousCritic

    def __init__(self, score: ActionScorer) -> None:
        self.critic, self.score = score.critic, score


class ActorPolicy(ContinuousPolicy):
    """Takes the actor's median action. With `explores`, `decide` samples a stochastic actor instead."""

    def __init__(self, score: ActionScorer, actor: GaussianActor, explores: bool = False) -> None:
        super().__init__(score)
        self.actor, self.explores = actor, explores and actor.is_stochastic

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        return self.actor.get_median_action(
            self.actor(self.critic(observation) if encoding is None else encoding)
        )

    def decide(self, observation: Observation) -> dict[str, Tensor]:
        outputs = self.actor(self.critic(observation))
        median = self.actor.get_median_action(outputs)
        action = self.actor.sample_action(outputs)[0] if self.explores else median
        return {"action": action, "greedy_action": median}


class CEMPolicy(ContinuousPolicy):
    """The cross-entropy method, as in QT-Opt (Kalashnikov et al. 2018) and Q2-Opt (Bodnar et al. 2020).

    Each round scores `sample_count` actions, and fits the next round's normal distribution to the best
    `elite_count`. The samples are one Sobol sequence, so the policy is deterministic.
    """

    def __init__(self, score: ActionScorer, round_count: int, sample_count: int, elite_count: int) -> None:
        super().__init__(score)
        self.round_count, self.elite_count = round_count, elite_count
        engine = torch.quasirandom.SobolEngine(self.critic.action_size, scramble=True, seed=0)
        levels = engine.draw(sample_count, dtype=torch.float64).clamp(1e-6, 1 - 1e-6)
        self.uniform, self.normal = Constant(2 * levels - 1), Constant(torch.special.ndtri(levels))

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        encoding = self.critic(observation) if encoding is None else encoding
        candidates = self.uniform.like(encoding).expand(encoding.shape[0], -1, -1)
        elites = self._select_elites(observation, encoding, candidates)
        for _ in range(self.round_count - 1):
            mean = elites.mean(1, keepdim=True)
            std = (elites - mean).square().mean(1, keepdim=True).sqrt()
            samples = (mean + std * self.normal.like(encoding)[1:]).clamp(-1, 1)
            elites = self._select_elites(observation, encoding, torch.cat([elites[:, :1], samples], 1))
        return elites[:, 0]

    def _select_elites(self, observation: Observation, encoding: Tensor, candidates: Tensor) -> Tensor:
        """The best first."""
        indices = self.score(observation, encoding, candidates).topk(self.elite_count).indices
        return candidates.gather(1, indices.unsqueeze(-1).expand(-1, -1, candidates.shape[-1]))
