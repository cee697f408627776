"""Aggregates over games and seeds, with stratified bootstrap intervals (Agarwal et al. 2021).

`games` holds one array of scores for each game, with its seeds on the last axis. Each game has the
same weight, regardless of its seed count.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

NUM_RESAMPLES = 2000
GameScores = list[np.ndarray]


class Estimate(NamedTuple):
    """A value and its 95% interval: scalars, or arrays along a curve."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __str__(self) -> str:
        """Rounded to two significant digits of the interval's width."""
        if np.isnan(self.value):
            return "-"
        if np.isclose(self.low, self.high, rtol=1e-7, atol=0):
            return f"{self.value:.0f}" if abs(self.value) >= 1000 else f"{self.value:.4g}"
        decimals = max(1 - int(np.floor(np.log10(self.high - self.low))), 0)
        return f"{self.value:z.{decimals}f} [{self.low:z.{decimals}f}, {self.high:z.{decimals}f}]"


MISSING = Estimate(*np.full(3, np.nan))


def bootstrap(statistic: Callable[[GameScores], np.ndarray], games: GameScores) -> Estimate:
    """Resample the seeds within each game."""
    rng = np.random.default_rng(0)
    resampled = [scores[rng.integers(len(scores), size=(NUM_RESAMPLES, len(scores)))] for scores in games]
    return Estimate(statistic(games), *np.quantile(statistic(resampled), [0.025, 0.975], axis=0))


def bootstrap_nested(
    statistic: Callable[[np.ndarray, np.ndarray], np.ndarray], runs: list[np.ndarray]
) -> Estimate:
    """The mean of `statistic` over `runs`. Resample the runs, and the episodes' returns within each.

    `statistic` takes sorted values, `[N]`, and their probabilities, `[..., N]`.
    """
    rng, estimates, replicates = np.random.default_rng(0), [], []
    for returns in runs:
        (values, counts), total = np.unique(returns, return_counts=True), len(returns)
        estimates.append(statistic(values, counts / total))
        batches = (rng.multinomial(total, counts / total, 100) / total for _ in range(5))  # to bound memory
        replicates.append(np.concatenate([statistic(values, probs) for probs in batches]))
    # A uniform draw from all replicates is a draw of a run and then of its episodes.
    means = rng.choice(np.concatenate(replicates), (NUM_RESAMPLES, len(runs))).mean(1)
    return Estimate(np.mean(estimates, 0), *np.quantile(means, [0.025, 0.975]))


def mean(games: GameScores) -> np.ndarray:
    return np.mean([scores.mean(-1) for scores in games], 0)


def median(games: GameScores) -> np.ndarray:
    return np.median([scores.mean(-1) for scores in games], 0)


def interquartile_mean(games: GameScores) -> np.ndarray:
    """The mean of `N` scores without the `N // 4` lowest and highest, as in rliable.

    With unequal seed counts, the same fraction of the total weight is trimmed.
    """
    scores = np.concatenate(games, -1)
    weights = np.concatenate([np.full(game.shape[-1], 1 / game.shape[-1] / len(games)) for game in games])
    order, trim = scores.argsort(-1), len(weights) // 4 / len(weights)
    trimmed_weights = np.diff(weights[order].cumsum(-1).clip(trim, 1 - trim), prepend=trim)
    return (trimmed_weights * np.take_along_axis(scores, order, -1)).sum(-1) / (1 - 2 * trim)


def performance_profile(games: GameScores, thresholds: np.ndarray) -> np.ndarray:
    """The fraction of runs above each threshold."""
    return np.mean([(scores[..., None] > thresholds).mean(-2) for scores in games], 0)


def probability_of_improvement(games: GameScores) -> np.ndarray:
    """The probability that a run of one agent outscores a run of another on a random game; ties count 1/2.

    `games` is the first agent's games followed by the second's.
    """
    pairs = zip(games[: len(games) // 2], games[len(games) // 2 :], strict=True)
    return np.mean([_compute_win_rate(first, second) for first, second in pairs], 0)


def _compute_win_rate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    signs = [np.sign(first[..., seed, None] - second).mean(-1) for seed in range(first.shape[-1])]
    return (1 + np.mean(signs, 0)) / 2


def bootstrap_curve(runs: np.ndarray) -> Estimate:
    """The mean of `runs`, `[seeds, points]`, at each point, with its bootstrap interval."""
    rng, seed_count = np.random.default_rng(0), len(runs)
    weights = rng.multinomial(seed_count, [1 / seed_count] * seed_count, NUM_RESAMPLES // 4) / seed_count
    return Estimate(runs.mean(0), *np.quantile(weights @ runs, [0.025, 0.975], axis=0))
