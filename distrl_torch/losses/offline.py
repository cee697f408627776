"""Losses that keep a policy near the logged actions."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..networks import Critic
from ..specs import Batch
from .base import LossResult
from .critic import CriticLoss


@dataclass(frozen=True)
class ImitationLoss:
    """Fits the logging policy: the only output of `network` for each action is its logit."""

    network: Critic

    def compute_targets(self, batch: Batch) -> Tensor:
        return batch.action

    def __call__(self, batch: Batch, targets: Tensor) -> LossResult:
        losses = cross_entropy(self.network(batch.observation).squeeze(-1), targets, reduction="none")
        return LossResult(losses, losses.detach(), losses.detach())


@dataclass(frozen=True)
class ConservativeLoss(CriticLoss):
    """Conservative Q-learning (Kumar et al. 2020, equation 4) lowers the means of unlogged actions.

    The critic then predicts no returns.
    """

    weight: float = 1.0

    def add_penalty(self, losses: Tensor, batch: Batch, encoding: Tensor) -> Tensor:
        means = self.critic.impute_outputs(encoding).mean()
        logits = torch.where(batch.observation["action_mask"], means, -1e30)
        return losses + self.weight * cross_entropy(logits, batch.action, reduction="none")
