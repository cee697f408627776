"""Track the range of returns, so that critics can normalize returns of any scale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..distributions import Distribution
from ..specs import TimeStep
from .counters import PlainState

TAIL_PROBABILITY = 1e-3
"""The probability mass of the targets that may lie beyond each end of the range."""
MARGIN = 0.15
"""The padding at each end of new bounds, as a fraction of the range's width."""
MAX_WIDTH_RATIO = 2.0
"""Bounds that are this many times wider than the range are replaced."""
SHRINK_RATE = 0.25
"""The fraction by which each end of the range moves toward a narrower measurement."""
MIN_WIDTH = 1e-15
MIN_RELATIVE_WIDTH = 2e-6
"""About 30 steps of float32 at the magnitude of the returns."""


@dataclass
class ReturnRangeEstimator(PlainState):
    reward_ranges: list[list[float]] = field(
        default_factory=lambda: [[math.inf, -math.inf] for _ in range(2)]
    )
    """The minimum and maximum rewards of nonterminal steps, and of terminal steps."""
    return_range: list[float] = field(default_factory=lambda: [0.0, 0.0])
    bounds: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """The padded range that the critics normalize. Its ends are equal before the first update."""
    is_stale: bool = True
    """Whether a reward has been observed that `bounds` may not cover."""

    def observe(self, time_step: TimeStep[np.ndarray]) -> None:
        self.add_rewards(zip(time_step.reward.tolist(), time_step.terminated.tolist(), strict=True))

    def add_rewards(self, steps: Iterable[tuple[float, bool]]) -> None:
        """Each reward, with whether its step terminated."""
        for reward, terminated in steps:
            low, high = reward_range = self.reward_ranges[terminated]
            if not low <= reward <= high:
                reward_range[:] = min(low, reward), max(high, reward)
                self.is_stale |= max(low - reward, reward - high) > MARGIN * (self.bounds[1] - self.bounds[0])

    def update_bounds(self, means: Tensor, targets: Distribution | None, gamma: float) -> bool:
        """Cover `means`, the tails of `targets` and the extreme rewards. True if `bounds` changed."""
        points = [float(means.min()), float(means.max())]
        if targets is not None:
            pooled = targets.atoms().mix(torch.full_like(targets.mean(), 1 / len(targets.mean()))).sorted()
            points += [float(pooled.quantile(TAIL_PROBABILITY)), float(pooled.quantile(1 - TAIL_PROBABILITY))]
        nonterminal, terminal = self.reward_ranges
        points += [reward + gamma * float(means.mean()) for reward in nonterminal] + terminal
        points = [point for point in points if math.isfinite(point)] or [0.0]
        low, high = min(points), max(points)
        old_low, old_high = self.return_range if self.bounds[0] < self.bounds[1] else (low, high)
        low = min(low, old_low + SHRINK_RATE * (low - old_low))
        high = max(high, old_high + SHRINK_RATE * (high - old_high))
        self.return_range, self.is_stale = [low, high], False
        width, (lower, upper) = max(high - low, MIN_RELATIVE_WIDTH * abs(high + low), MIN_WIDTH), self.bounds
        if lower <= low and high <= upper and 0 < upper - lower <= MAX_WIDTH_RATIO * width:
            return False
        center, radius = (low + high) / 2, (0.5 + MARGIN) * width
        self.bounds = [center - radius, center + radius]
        return True
