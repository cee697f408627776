"""Fit the return distribution of the policy that acts.

The control critic is optimistic: its targets maximize over estimates that were fitted to the same data. The
returns that followed recent actions are not, because those actions were chosen before their outcomes were
seen. So a copy of the critic, the predictor, is fitted to them by on-policy n-step evaluation.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..capture import Backend, CapturedFunction
from ..errors import DivergenceError
from ..losses import BootstrapTarget, CriticLoss
from ..networks import Critic
from ..networks.predictor import copy_as_predictor, reset_inactive_units
from ..policies import Policy
from ..replay import ReplayBuffer
from ..replay.buffer import ROWS_PER_STEP
from ..seeds import derive_seed
from .learner import Learner, Objective
from .on_policy import OnPolicyReturns, RecordedPolicy
from .optimizer import Adam
from .rng import RngState
from .state import TrainState

MAX_WINDOW_ROWS = 250_000
WARMUP_FRACTION = 0.05
"""The fraction of the updates over which `get_rate_fraction` rises. It then falls linearly to 0."""
BETA2 = 0.98
"""Adam's. Gradients shrink by orders of magnitude while the scale of each state is fitted."""
EXTREME_FRACTION = 0.25
"""The part of a batch that is drawn in proportion to the squared deviations of the rewards."""
PROBE_BATCHES = 4
"""The batches on which a hidden unit must be inactive to be reset."""


def get_rate_fraction(update: int, update_count: int) -> float:
    progress = (update + 0.5) / update_count
    return min(progress / WARMUP_FRACTION, 1 - progress)


def sample_by_reward(rewards: Tensor, batch_count: int, batch_size: int) -> tuple[Tensor, Tensor]:
    """Stratified indices of `rewards`, and the importance weights that make them uniform in expectation.

    Rare extreme rewards are then in every batch with a small weight, which removes the gradient's outliers.
    It runs on the host, since a cumulative sum of floats is not deterministic on CUDA.
    """
    rewards = rewards.cpu().double()
    deviations = (rewards - rewards.mean()).square() + torch.finfo(torch.float32).tiny
    priorities = 1 - EXTREME_FRACTION + EXTREME_FRACTION * deviations / deviations.mean()
    offsets = torch.arange(batch_size) + torch.rand(batch_count, batch_size, dtype=torch.float64)
    indices = torch.searchsorted(priorities.cumsum(0)[:-1], offsets * (len(rewards) / batch_size))
    return indices, priorities[indices].reciprocal().float()


@dataclass(frozen=True)
class PredictorFitter:
    """Replaces `state.predictor`, and leaves the rest of training unchanged."""

    state: TrainState
    policy: Policy
    rng_seed: int
    max_updates: int
    window_fraction: float
    batch_size: int
    learning_rate: float
    eps: float
    max_shift: int
    player_count: int
    backend: Backend

    @property
    def is_due(self) -> bool:
        return self.state.counters.updates > self.state.counters.updates_at_prediction

    def count_window_rows(self) -> float:
        """Old steps are as valid as new ones if the policy is fixed, or if one player takes one step."""
        steps, (min_reward, max_reward) = self.state.counters.steps, self.state.return_range.reward_ranges[0]
        is_stationary = not self.policy.critic or (min_reward > max_reward and self.player_count == 1)
        return min(steps * (ROWS_PER_STEP if is_stationary else self.window_fraction), MAX_WINDOW_ROWS)

    def __call__(self, replay: ReplayBuffer, update_ratio: float) -> None:
        """Takes `update_ratio` updates for each of the critic's since the last fit, up to `max_updates`."""
        state, counters = self.state, self.state.counters
        new_updates = counters.updates - counters.updates_at_prediction
        update_count = min(math.ceil(update_ratio * new_updates), self.max_updates)
        # A short fit continues the last one, unless the critic has learned much since.
        is_short = update_count < self.max_updates and 3 * new_updates < counters.updates
        initial = state.predictor if state.predictor and is_short else state.acting_critic
        row_count = math.ceil(self.count_window_rows() / len(replay.storage.cursor))
        rng = RngState(derive_seed(self.rng_seed, counters.updates), state.rng.device, state.rng.threads)
        with rng.activate(), torch.inference_mode(False):
            with torch.no_grad():
                returns = OnPolicyReturns(replay, row_count, self.policy, state.memory, state.acting_critic)
            if len(returns.indices):
                state.predictor = self.fit_copy(initial, returns, update_count)
        counters.updates_at_prediction = counters.updates

    @torch.enable_grad()
    def fit_copy(self, initial: Critic, returns: OnPolicyReturns, update_count: int) -> Critic:
        """On-policy evaluation is stable without a target network, so the predictor is its own."""
        predictor = copy_as_predictor(initial)
        reset_inactive_units(predictor, returns.sample(PROBE_BATCHES * self.batch_size).observation)
        predictor.requires_grad_().train()
        optimizer = Adam(list(predictor.parameters()), self.eps, max_norm=None, beta2=BETA2)
        loss = CriticLoss(predictor, BootstrapTarget(predictor, RecordedPolicy()), self.max_shift)
        loss_sum = torch.zeros_like(optimizer.learning_rate)
        learner = Learner(
            [Objective(loss, optimizer)], [], 1.0, lambda batch: batch, self.batch_size, loss_sum
        )
        indices, weights = sample_by_reward(returns.reward, update_count, self.batch_size)
        chosen, weight = (
            indices[0].to(returns.replay.device, copy=True),
            weights[0].to(returns.device, copy=True),
        )
        take_update = CapturedFunction(
            lambda: learner.update(returns.read_batch(chosen)._replace(weight=weight)),
            self.backend if chosen.device == weight.device else None,
        )
        for update in range(update_count):
            # The square spends longer at low rates, which the narrowest distributions need.
            optimizer.learning_rate.fill_(self.learning_rate * get_rate_fraction(update, update_count) ** 2)
            chosen.copy_(indices[update])
            weight.copy_(weights[update])
            take_update()
        if not loss_sum.isfinite():
            raise DivergenceError("The predictor's loss is NaN or infinite. Lower prediction.lr.")
        predictor.zero_grad()
        return predictor.requires_grad_(False).eval()
