"""When updates and target copies happen, and at what rates. Steps are summed over environments."""

from dataclasses import dataclass
from functools import cached_property

MIN_HORIZON = 20_000
"""The shortest linear schedule in steps, so that many short calls of `learn` also work."""
MAX_AVERAGE_UPDATES = 2_000


@dataclass(frozen=True)
class Schedule:
    num_envs: int
    warmup_steps: int
    update_every: float
    max_updates_per_call: int
    target_update_every: int
    initial_lr: float
    final_lr: float
    decay_steps: int | None
    average_fraction: float
    final_epsilon: float
    exploration_steps: int | None
    actor_period: int = 1

    @cached_property
    def updates_per_call(self) -> int:
        """The updates that share one sample: a multiple of `actor_period`.

        If possible it divides those that are due at each step, so that none is delayed.
        """
        due, period = self.num_envs / self.update_every, self.actor_period
        return max(
            [period, *(n for n in range(period, self.max_updates_per_call + 1, period) if due % n == 0)]
        )

    def get_epsilon(self, steps: int, horizon: int) -> float:
        """Linear decay from 1 at the end of the warm-up."""
        length = horizon // 5 if self.exploration_steps is None else self.exploration_steps
        progress = min(max(steps - self.warmup_steps, 0) / length, 1) if length else 1
        return 1 + progress * (self.final_epsilon - 1)

    def get_learning_rate(self, steps: int, progress: float) -> float:
        """Inverse-time decay, which needs no horizon; or without `decay_steps`, linear decay."""
        if self.decay_steps:
            return max(self.initial_lr / (1 + steps / self.decay_steps), self.final_lr)
        return self.initial_lr + progress * (self.final_lr - self.initial_lr)

    def get_average_weight(self, updates: int) -> float:
        """The weight of one call's updates in an average over `average_fraction` of all `updates`."""
        return min(self.updates_per_call / (1 + min(self.average_fraction * updates, MAX_AVERAGE_UPDATES)), 1)
