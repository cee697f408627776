import math

import pytest
import scipy.stats
import torch

import distrl_torch as drl
from distrl_torch.distributions import ReturnNormalizer, bellman
from distrl_torch.distributions.moments import FromMoments
from tests.support import assert_close, make_atoms, make_random_atoms


def test_statistics_match_known_values():
    z = make_atoms([10, -10, 0], [0.5, 0.1, 0.4])
    assert_close([z.mean(), z.variance(), z.cdf(0.0), z.cdf(-0.1), z.shortfall(5.0)], [4, 44, 0.5, 0.1, 3.5])
    assert_close([z.quantile(level) for level in (0.05, 0.1, 0.11, 0.5, 0.51, 1)], [-10, -10, 0, 0, 10, 10])


def test_quantiles_skip_zero_probability_atoms():
    z = make_atoms([-9, 1, 2, 9], [0, 0.5, 0.5, 0], torch.float32)
    assert_close([z.quantile(1e-9), z.quantile(1)], [1, 2])


def test_bellman_shifts_scales_and_mixes():
    target = bellman(make_atoms([[0, 4], [8, 8]]), torch.tensor([1.0, 2.0]), torch.tensor([0.5, 0.0]))
    mixed = target.mix(torch.tensor([0.5, 0.5]))
    assert_close([mixed.cdf(z) for z in (0.9, 1, 2, 3)], [0, 0.25, 0.75, 1])


def test_moments_match_atoms_under_bellman_map():
    z, weights = make_random_atoms(6, 3, 9), torch.rand(6, 3).double().softmax(-1)
    reward, discount = torch.randn(6, 3).double(), torch.rand(6, 3).double()
    summary = drl.Moments(4).impute(drl.Moments(4).project(z))
    for order in range(1, 5):
        actual, expected = (
            bellman(returns, reward, discount)[1:].mix(weights[1:]).moment(order, 0.3)
            for returns in (summary, z)
        )
        assert_close(actual, expected, atol=1e-12)


def test_two_moments_impute_normal_distribution():
    z = FromMoments(torch.tensor(3.0), (torch.tensor(4.0),))
    assert_close([z.atoms().mean(), z.atoms().std()], [3, 2], atol=1e-5)
    assert_close(drl.CVaR(0.1)(z), 3 - 2 * scipy.stats.norm.pdf(scipy.stats.norm.ppf(0.1)) / 0.1, atol=5e-3)


@pytest.mark.parametrize(("weight", "gap"), [(0.5, 4.0), (0.1, -6.0), (0.01, 20.0)])
def test_four_moments_recover_mixture_of_two_normals(weight, gap):
    components = [scipy.stats.Normal(mu=mean, sigma=1.5) for mean in (gap, 0.0)]
    mixture = scipy.stats.Mixture(components, weights=[weight, 1 - weight])
    central = tuple(torch.tensor(float(mixture.moment(order, kind="central"))) for order in (2, 3, 4))
    z, levels = FromMoments(torch.tensor(float(mixture.mean())), central), [0.005, 0.05, 0.3, 0.95]
    assert_close([z.quantile(level) for level in levels], mixture.icdf(levels), atol=0.07)


def test_distances_match_scipy():
    a, b = make_random_atoms(4, 7), make_random_atoms(4, 11)
    for row in range(4):
        arguments = a.values[row], b.values[row], a.probs[row], b.probs[row]
        assert_close(drl.wasserstein(a, b)[row], scipy.stats.wasserstein_distance(*arguments), atol=1e-10)
        assert_close(
            drl.cramer(a, b)[row], scipy.stats.energy_distance(*arguments) / math.sqrt(2), atol=1e-10
        )
    assert_close(
        [drl.wasserstein(make_atoms([0, 0]), make_atoms([1, 3]), p) for p in (2, math.inf)], [5**0.5, 3]
    )


def test_sample_frequencies_match_probabilities():
    z = make_atoms([[0, 1, 2]] * 20_000, [0.2, 0, 0.8])
    assert_close(z.sample().long().bincount() / 20_000, [0.2, 0, 0.8], atol=0.01)


def test_normalizer_round_trip():
    normalizer, z = ReturnNormalizer(torch.float64), make_atoms([100, 300])
    normalizer.set_range(100, 300)
    assert_close(normalizer.normalize(z).atoms().values, [-4, 4])
    assert_close(normalizer.unnormalize(normalizer.normalize(z)).atoms().values, [100, 300])


def test_histogram_sums_to_one_for_each_action():
    axes = make_random_atoms(3, 20).plot()
    assert_close([patch.get_data().values.sum() for patch in axes.patches], [1, 1, 1])
    with pytest.raises(drl.UsageError, match="index the batch"):
        make_random_atoms(100, 2).plot()
