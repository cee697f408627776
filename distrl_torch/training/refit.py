"""Refit, between updates, the statistics that need host synchronization."""

from dataclasses import dataclass
from operator import itemgetter

import torch

from ..losses import TargetRule
from ..networks import Critic
from ..networks.recurrence import attach_states
from ..policies import Policy
from ..specs import Batch, map_arrays
from .return_range import MIN_WIDTH
from .state import TrainState

MIN_UPDATES_PER_REFIT = 50
MIN_SLOW_CONTRACTION = 0.975
"""Below it, a constant error falls to 5% within about 120 target updates."""


@dataclass(frozen=True)
class Refitter:
    """Fits the observation statistics, the return range and the memory's initial state to a batch."""

    state: TrainState
    policy: Policy
    target_rule: TargetRule
    gamma: float
    n_step: int
    normalizes_returns: bool
    blends_target: bool

    @torch.no_grad()
    def __call__(self, batch: Batch) -> None:
        state, critic, estimator = self.state, self.state.critic, self.state.return_range
        if not batch.weight.any():  # the only window held no transition
            return
        batch = attach_states(critic, batch)._replace(windows=None)
        batch = state.memory.relabel_batch(map_arrays(itemgetter(batch.weight.nonzero().flatten()), batch))
        critics = {critic, state.acting_critic}
        for each in critics:
            each.update_statistics(batch.observation)
        is_untrained = estimator.bounds[0] == estimator.bounds[1]
        if self.normalizes_returns and is_untrained:
            for untrained in (*critics, state.target_critic):  # its random outputs must not set the scale
                untrained.normalizer.set_range(-MIN_WIDTH, MIN_WIDTH)
        targets = self.target_rule(batch)
        means = targets.mean()
        if not is_untrained:
            predicted = critic.predict(batch.observation, batch.action).mean()
            offset = self._solve_offset(critics | {state.target_critic}, float((means - predicted).mean()))
            means, targets = (
                torch.cat([predicted, means]) + offset,
                targets.affine(offset, 1.0) if offset else targets,
            )
        if estimator.update_bounds(means, targets if critic.sketch.size > 1 else None, self.gamma):
            # A target that is copied keeps its own range, and so its exact predictions, until the next copy.
            self._set_return_range(
                critics | {state.target_critic} if self.blends_target else critics, is_untrained
            )
        state.optimize_initial_state(self.policy)

    def _solve_offset(self, critics: set[Critic], td_error: float) -> float:
        """Shift all predictions toward a mean TD error of 0, and return the shift.

        Without terminations, a constant error contracts only by `gamma ** n_step` at each target update.
        """
        estimator, contraction = self.state.return_range, self.gamma**self.n_step
        min_terminal_reward, max_terminal_reward = estimator.reward_ranges[True]
        is_continuing = min_terminal_reward > max_terminal_reward
        if not (self.normalizes_returns and is_continuing and MIN_SLOW_CONTRACTION < contraction < 1):
            return 0.0
        # This gain averages the noise of successive batches.
        offset = td_error / (1 - contraction) * 2 / (2 + self.state.counters.updates / MIN_UPDATES_PER_REFIT)
        for critic in critics:
            critic.normalizer.shift += offset
        estimator.return_range = [bound + offset for bound in estimator.return_range]
        estimator.bounds = [bound + offset for bound in estimator.bounds]
        return offset

    def _set_return_range(self, critics: set[Critic], is_untrained: bool) -> None:
        low, high = self.state.return_range.bounds
        self.state.memory.set_return_range(low, high)
        for critic in critics:
            if self.normalizes_returns:
                if is_untrained and not low <= 0 <= high:  # start from the nearest return that is in range
                    critic.normalizer.shift.fill_(min(low, high, key=abs))
                critic.rescale_outputs(low, high)
            if critic.embedding is not None:
                critic.embedding.bounds.copy_(torch.tensor([low, high]))
