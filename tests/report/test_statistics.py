import numpy as np
import scipy.stats

from distrl_torch.report import statistics
from tests.support import assert_close

GAMES = [np.array([0.0, 1.0]), np.array([2.0, 5.0]), np.array([3.0, 4.0]), np.array([6.0, 100.0])]


def test_aggregates_match_known_values():
    assert_close(
        [
            statistic(GAMES)
            for statistic in (statistics.interquartile_mean, statistics.median, statistics.mean)
        ],
        [3.5, 3.5, 121 / 8],
    )
    assert_close(statistics.performance_profile(GAMES, np.array([-1, 1, 5.5])), [1, 6 / 8, 2 / 8])


def test_games_have_equal_weight_regardless_of_seed_count():
    games = [np.zeros(6), np.ones(1)]
    assert_close([statistics.mean(games), statistics.interquartile_mean(games)], [0.5, 0.5])


def test_probability_of_improvement_matches_known_value():
    first, second = [np.array([1, 3]), np.array([0])], [np.array([1, 2]), np.array([5, 6])]
    assert_close(statistics.probability_of_improvement(first + second), (2.5 / 4 + 0) / 2)


def test_intervals_are_stratified():
    games = list(np.random.default_rng(0).normal(size=(4, 10)) + 3 * np.arange(4)[:, None])

    def compute_trimmed_mean(*samples, axis):
        return scipy.stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    reference = scipy.stats.bootstrap(
        games, compute_trimmed_mean, method="percentile", rng=0
    ).confidence_interval
    assert_close(statistics.bootstrap(statistics.interquartile_mean, games)[1:], reference, atol=0.01)


def test_interquartile_mean_matches_rliable():
    """rliable's IQM is `scipy.stats.trim_mean` at 0.25 over all runs and games."""
    assert_close(statistics.interquartile_mean([np.array([0.0, 1.0, 10.0])]), 11 / 3)
    for shape in [(1, 1), (1, 5), (5, 3), (26, 3)]:
        scores = np.random.default_rng(0).lognormal(size=shape)
        assert_close(statistics.interquartile_mean(list(scores)), scipy.stats.trim_mean(scores, 0.25, None))


def test_nested_interval_includes_the_variation_between_runs():
    estimate = statistics.bootstrap_nested(lambda values, probs: probs @ values, [np.zeros(9), np.ones(99)])
    assert_close(estimate, [0.5, 0, 1])
