"""The loss of an actor that maximizes a risk measure of its critic's distributions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..networks import GaussianActor
from ..policies import ActionScorer
from ..specs import Batch
from .base import LossResult

MIN_VARIANCE = 1e-3


@dataclass(frozen=True)
class ActorLoss:
    """The negative score of the actor's action, in the critic's normalized units.

    A stochastic actor also has SAC's entropy bonus, and the loss that tunes its temperature toward
    `target_entropy` (Haarnoja et al. 2018, equation 18).

    An `imitation_weight` adds the negative log-likelihood of the logged action, under a normal distribution
    about the actor's. Its variance is fitted to the batch, so narrower data holds the actor closer.
    """

    actor: GaussianActor
    score: ActionScorer
    target_entropy: float
    imitation_weight: float = 0.0

    def compute_targets(self, batch: Batch) -> Tensor:
        return batch.action

    def __call__(self, batch: Batch, targets: Tensor) -> LossResult:
        actor, critic = self.actor, self.score.critic
        with torch.no_grad():  # only the critic's loss trains the encoder
            encoding = critic(batch.observation)
        outputs = actor(encoding)
        entropy_losses: Tensor | float = 0.0
        if actor.is_stochastic:
            action, log_density = actor.sample_action(outputs)
            temperature_losses = -actor.log_temperature * (log_density.detach() + self.target_entropy)
            entropy_losses = temperature_losses.addcmul(actor.log_temperature.detach().exp(), log_density)
        else:
            action = actor.get_median_action(outputs)
        scores = self.score(batch.observation, encoding, action)
        losses = entropy_losses - scores / critic.normalizer.scale
        if self.imitation_weight:
            squares = (actor.get_median_action(outputs) - targets).square()
            variance = (batch.weight @ squares.detach()) / batch.weight.sum().clamp_min(1e-9) + MIN_VARIANCE
            losses = losses + self.imitation_weight * (squares / (2 * variance)).sum(-1)
        return LossResult(losses, losses.detach(), scores.detach())
