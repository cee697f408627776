"""Queue the gradient updates, target copies and refits that are due."""

from collections.abc import Callable
from dataclasses import dataclass

from ..capture import DeviceCalls
from ..replay import TransitionSource
from ..specs import Batch, map_arrays
from .learner import Learner
from .refit import MIN_UPDATES_PER_REFIT
from .schedule import Schedule
from .state import TrainState

REFIT_BATCH_SIZE = 256


@dataclass
class UpdateScheduler:
    """The learning half of a step, with or without an environment."""

    state: TrainState
    learner: Learner
    source: TransitionSource
    schedule: Schedule
    refit: Callable[[Batch], None]
    update: Callable[[], None]
    """Samples and runs `schedule.updates_per_call` updates."""

    def yield_due_updates(self, new_steps: int) -> DeviceCalls[None]:
        """Call it before `new_steps` are added to `counters.steps`, and after they are to `pending_steps`."""
        counters, schedule, can_sample = self.state.counters, self.schedule, self.source.can_sample
        steps_per_call = schedule.updates_per_call * schedule.update_every
        if can_sample and counters.pending_steps >= steps_per_call:
            if self.state.return_range.is_stale:
                yield self._refit_statistics
            progress = min(counters.steps / counters.horizon, 1)
            for objective in self.learner.objectives:
                objective.optimizer.learning_rate.fill_(schedule.get_learning_rate(counters.steps, progress))
            if self.learner.average:
                self.learner.average.weight.fill_(schedule.get_average_weight(counters.updates))
            self.source.sampler.set_progress(progress)
            while counters.pending_steps >= steps_per_call:
                yield self.update
                counters.pending_steps -= steps_per_call
                counters.updates += schedule.updates_per_call
            counters.actor_is_stale = True
        if counters.target_updates < (due := (counters.steps + new_steps) // schedule.target_update_every):
            self.learner.update_targets()
            counters.target_updates, counters.actor_is_stale = due, True
            if can_sample and counters.updates >= counters.updates_at_refit + MIN_UPDATES_PER_REFIT:
                yield self._refit_statistics

    def pop_metrics(self) -> dict[str, float]:
        """The means over the updates since the last call."""
        counters, loss_sum = self.state.counters, self.state.loss_sum
        count, counters.updates_at_log = counters.updates - counters.updates_at_log, counters.updates
        metrics = {"loss": float(loss_sum) / count} if count else {}
        loss_sum.zero_()
        return metrics | self.state.metric_sums.pop_means()

    def _refit_statistics(self) -> None:
        _, batch = self.source.sample(REFIT_BATCH_SIZE)
        self.refit(map_arrays(lambda array: array.to(self.state.loss_sum.device), batch))
        self.state.counters.updates_at_refit = self.state.counters.updates
        self.state.counters.actor_is_stale = True
