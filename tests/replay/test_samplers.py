"""The sampling distributions and the importance weights."""

import pytest
import torch

from distrl_torch.config.resolver import resolve_config
from distrl_torch.replay import PrioritizedSampler, StreamStorage, UniformSampler
from tests.support import assert_close


def make_storage(length, stream_count=1):
    """Every row is a transition."""
    storage = StreamStorage({"first": ((), torch.bool)}, stream_count, length, torch.device("cpu"))
    storage.columns["first"].fill_(False)
    return storage


def make_prioritized_sampler(length, stop, exponent=1.0, initial_correction=1.0):
    """Positions from 1 up to `stop` are published. Position 0 is never a transition."""
    sampler = PrioritizedSampler(make_storage(length), exponent, initial_correction)
    for position in range(2, stop + 1):
        set_range(sampler, 1, position)
    return sampler


def set_range(sampler, start, stop):
    sampler.set_range(torch.tensor([start]), torch.tensor([stop]))


def measure_frequencies(sampler, count=100_000):
    return sampler.sample(count)[0].bincount(minlength=sampler.storage.zero_index) / count


def test_uniform_sampler_covers_a_wrapped_range():
    sampler = UniformSampler(make_storage(6))
    set_range(sampler, 4, 8)
    assert_close(measure_frequencies(sampler), [0.25, 0.25, 0, 0, 0.25, 0.25], atol=0.01)


@pytest.mark.parametrize(
    ("first_indices", "transition_indices"),
    [
        ([2, 4, 6], [1, 3, 5, 7, 9, 10, 24, 25, 30, 31]),
        ([2, 4, 6, 10, 24, 30], [1, 3, 5, 7, 9, 25, 31]),
    ],
    ids=["one_step_episodes_in_one_stream", "one_step_episodes_in_all_streams"],
)
def test_uniform_sampler_weighs_transitions_equally_across_uneven_streams(first_indices, transition_indices):
    """The four streams have 7, 2, 0 and 4 published rows, and the last range wraps."""
    sampler = UniformSampler(make_storage(8, stream_count=4))
    sampler.storage.columns["first"][first_indices] = True
    sampler.set_range(torch.tensor([1, 1, 1, 6]), torch.tensor([8, 3, 1, 10]))
    indices, weights = sampler.sample(200_000)
    total_weights = indices.bincount(weights, minlength=32)
    assert total_weights.nonzero().flatten().tolist() == transition_indices
    assert_close(total_weights[transition_indices] / weights.sum(), 1 / len(transition_indices), atol=0.003)
    assert_close(weights.mean(), 1 - (len(first_indices) / 13) ** 4, atol=0.003)  # four candidates each


def test_priority_sums_do_not_drift():
    sampler = make_prioritized_sampler(length=6, stop=5)
    for _ in range(1000):  # 100,000 changes, with repeated indices
        sampler.update_priorities(torch.randint(1, 5, (100,)), 10 ** (12 * torch.rand(100) - 6))
    sampler.update_priorities(torch.arange(1, 5), torch.tensor([1.0, 2, 3, 4]))
    assert_close(measure_frequencies(sampler), [0, 0.1, 0.2, 0.3, 0.4, 0], atol=0.005)
    indices, weights = sampler.sample(1000)
    assert_close(weights, 1 / indices)


def test_new_transition_has_the_maximum_priority():
    sampler = make_prioritized_sampler(length=9, stop=3, exponent=0.5)
    sampler.update_priorities(torch.tensor([1, 2]), torch.tensor([16.0, 1.0]))
    set_range(sampler, 1, 4)
    assert_close(sampler.priorities.flatten()[:5], [0, 4, 1, 4, 0])


def test_prioritized_sampler_draws_only_the_published_range_as_it_wraps():
    sampler = make_prioritized_sampler(length=14, stop=1)
    for stop in range(3, 60, 2):
        start = max(stop - 11, 1)
        set_range(sampler, start, stop)
        expected = (torch.arange(start, stop) % 14).bincount(minlength=14) / (stop - start)
        frequencies = measure_frequencies(sampler, 40_000)
        assert_close(frequencies, expected, atol=0.01)
        assert not frequencies[expected == 0].any()


def test_unpublished_rows_are_not_drawn_at_extreme_priorities():
    sampler = make_prioritized_sampler(length=64, stop=10)
    sampler.update_priorities(torch.tensor([9]), torch.tensor([1e30]))
    assert set(sampler.sample(1000)[0].tolist()) == {9}


def test_importance_correction_anneals_to_one():
    sampler = make_prioritized_sampler(length=4, stop=1, initial_correction=0.4)
    for progress, expected in [(0.5, 0.7), (1, 1)]:
        sampler.set_progress(progress)
        assert_close(sampler.correction, expected)


def test_atari_importance_weights_restore_the_frequency_of_high_loss_transitions():
    settings = resolve_config({"env": "ALE/Pong-v5"}, None)[0].settings.replay
    sampler = make_prioritized_sampler(104, 101, settings.priority, settings.correction)
    sampler.update_priorities(torch.arange(1, 101), torch.tensor([100.0] * 5 + [1.0] * 95))
    indices, weights = map(torch.cat, zip(*(sampler.sample(32) for _ in range(500)), strict=True))
    assert_close((indices <= 5).float().mean(), 50 / 145, atol=0.015)
    assert_close(weights[indices <= 5].sum() / weights.sum(), 0.05, atol=0.003)
