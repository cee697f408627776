"""The distributional temporal-difference loss."""

from dataclasses import dataclass

from torch import Tensor

from ..distributions import Distribution
from ..networks import Critic
from ..networks.recurrence import attach_states
from ..specs import Batch
from .augmentation import random_shift
from .base import LossResult
from .priorities import PriorityRule, get_losses
from .targets import TargetRule


@dataclass(frozen=True)
class CriticLoss:
    """The sketch's loss against `target_rule`. `max_shift` augments the critic's inputs, not the targets'."""

    critic: Critic
    target_rule: TargetRule
    max_shift: int = 0
    priority_rule: PriorityRule = get_losses

    def compute_targets(self, batch: Batch) -> Distribution:
        return self.critic.sketch.prepare_target(self.critic.normalizer.normalize(self.target_rule(batch)))

    def __call__(self, batch: Batch, targets: Distribution) -> LossResult:
        critic, normalizer = self.critic, self.critic.normalizer
        observation = attach_states(critic, batch).observation
        if self.max_shift:
            observation = {  # only images have the five axes `[B, stack_size, C, H, W]`
                name: random_shift(array, self.max_shift) if array.dim() == 5 else array
                for name, array in observation.items()
            }
        encoding = critic(observation)
        losses, predicted = critic.compute_losses(critic.compute_outputs(encoding, batch.action), targets)
        values = normalizer.shift.addcmul(normalizer.scale, predicted.mean())
        errors = self.priority_rule(losses.detach(), predicted, targets)
        return LossResult(self.add_penalty(losses, batch, encoding), errors, values)

    def add_penalty(self, losses: Tensor, batch: Batch, encoding: Tensor) -> Tensor:
        return losses
