import math

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
import torch

import distrl_torch as drl
from tests.support import HEADS, RISKS, assert_close, load_component, make_atoms, make_random_atoms

MEASURES = [load_component("risk", name) for name in RISKS] + [
    drl.CVaR(0.3, seeking=True),
    drl.EVaR(0.3, seeking=True),
    drl.Entropic(-2),
    drl.Wang(1),
    drl.Power(1.5),
    drl.Expectile(0.9),
]
parametrize_measures = pytest.mark.parametrize("risk", MEASURES, ids=lambda risk: type(risk).__name__)


@parametrize_measures
def test_translation_equivariance_and_point_mass(risk):
    z = make_random_atoms(20, 9)
    assert_close(risk(z.affine(3.0, 1.0)), risk(z) + 3)
    assert_close(risk(make_atoms([2.5, 2.5, 2.5])), 2.5)


@pytest.mark.parametrize(
    "risk", [r for r in MEASURES if not isinstance(r, drl.MeanVariance)], ids=lambda risk: type(risk).__name__
)
def test_monotonicity(risk):
    z = make_random_atoms(200, 6)
    assert (risk(drl.Atoms(z.values + torch.rand(200, 6), z.probs)) >= risk(z) - 1e-9).all()


@pytest.mark.parametrize(
    "risk",
    [r for r in MEASURES if not isinstance(r, drl.MeanVariance | drl.Entropic)],
    ids=lambda risk: type(risk).__name__,
)
@pytest.mark.parametrize("scale", [1e-8, 7.0, 1e12])
def test_positive_homogeneity_in_float32(risk, scale):
    z = make_random_atoms(20, 9, dtype=torch.float32)
    assert_close(
        risk(z.affine(0.0, scale)) / scale, risk(drl.Atoms(z.values.double(), z.probs.double())), atol=2e-3
    )


@parametrize_measures
def test_score_is_invariant_to_atom_order_splitting_and_zero_probabilities(risk):
    assert_close(
        risk(make_atoms([1e6, 4, 1, -1e6, 4], [0, 0.3, 0.35, 0, 0.35])),
        risk(make_atoms([1, 4], [0.35, 0.65])),
    )


@pytest.mark.parametrize("head", [name for name in HEADS if name != "mean"])
def test_imputed_distribution_approximates_exact_scores(head):
    normal = drl.Atoms.of(torch.special.ndtri((torch.arange(2000).double() + 0.5) / 2000))
    sketch = load_component("head", head)
    imputed = sketch.impute(sketch.project(normal))
    assert_close([risk(imputed) for risk in MEASURES], [risk(normal) for risk in MEASURES], atol=0.1)


def test_cvar_matches_known_values():
    assert_close(
        [drl.CVaR(alpha)(make_atoms([-10, 0, 10], [0.1, 0.4, 0.5])) for alpha in (0.05, 0.25, 1)],
        [-10, -4, 4],
    )


def test_mean_variance_preference_reverses_at_threshold_weight():
    returns = make_atoms([[1, 1], [0, 4]])
    assert [int(drl.MeanVariance(weight)(returns).argmax()) for weight in (0.24, 0.26)] == [1, 0]


def test_limiting_parameters_give_mean_minimum_or_maximum():
    z = make_random_atoms(30, 7)
    mean, minimum, maximum = z.mean(), z.values.amin(-1), z.values.amax(-1)
    neutral = [
        drl.CVaR(1),
        drl.EVaR(1),
        drl.Entropic(0),
        drl.Entropic(1e-12),
        drl.Expectile(0.5),
        drl.Wang(0),
    ]
    for risk in [
        *neutral,
        drl.CPW(1),
        drl.Power(0),
        drl.MeanCVaR(0.1, 0),
        drl.MeanVariance(0),
        drl.EVaR(1 - 1e-14),
    ]:
        assert_close(risk(z), mean)
    for risk in (
        drl.CVaR(1e-12),
        drl.VaR(1e-12),
        drl.EVaR(1e-12),
        drl.Entropic(1e12),
        drl.Expectile(1e-15),
        drl.Wang(-30),
    ):
        assert_close(risk(z), minimum, atol=1e-5)
    for risk in (drl.VaR(1), drl.Entropic(-1e12), drl.CVaR(1e-12, seeking=True), drl.Power(1e12)):
        assert_close(risk(z), maximum)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.5, 0.95])
def test_evar_cvar_var_ordering(alpha):
    z = make_random_atoms(500, 12)
    assert (drl.EVaR(alpha)(z) <= drl.CVaR(alpha)(z) + 1e-9).all()
    assert (drl.CVaR(alpha)(z) <= drl.VaR(alpha)(z) + 1e-9).all()


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_reference_implementations(seed):
    x = np.sort(np.random.default_rng(seed).gamma(2, size=40))
    z = drl.Atoms.of(np.random.default_rng(0).permutation(x))

    def compute_entropic(weight):
        return -scipy.special.logsumexp(-weight * x, b=1 / 40) / weight

    def compute_distorted_mean(function):  # the integral of the survival function
        return x[0] + np.diff(x) @ (1 - function(np.arange(1, 40) / 40))

    bound = scipy.optimize.minimize_scalar(
        lambda s: -compute_entropic(math.exp(s)) - math.log(0.2) / math.exp(s), bounds=(-8, 8)
    )
    expected = {
        drl.MeanVariance(0.3): x.mean() - 0.3 * x.var(),
        drl.VaR(0.33): np.quantile(x, 0.33, method="inverted_cdf"),
        drl.CVaR(0.33): max(b - np.maximum(b - x, 0).mean() / 0.33 for b in x),
        drl.CVaR(0.25, seeking=True): x[-10:].mean(),
        drl.MeanCVaR(0.25, 0.4): 0.6 * x.mean() + 0.4 * x[:10].mean(),
        drl.Entropic(1.5): compute_entropic(1.5),
        drl.Entropic(-0.5): compute_entropic(-0.5),
        drl.EVaR(0.2): -bound.fun,
        drl.Expectile(0.2): scipy.stats.expectile(x, 0.2),
        drl.Wang(-0.75): compute_distorted_mean(
            lambda u: scipy.stats.norm.cdf(scipy.stats.norm.ppf(u) + 0.75)
        ),
        drl.CPW(0.71): compute_distorted_mean(lambda u: u**0.71 / (u**0.71 + (1 - u) ** 0.71) ** (1 / 0.71)),
        drl.Power(-1): np.minimum.outer(x, x).mean(),
        drl.Power(1): np.maximum.outer(x, x).mean(),
        drl.Distortion(torch.sqrt): compute_distorted_mean(np.sqrt),
    }
    assert_close([risk(z) for risk in expected], list(expected.values()))


@pytest.mark.parametrize(
    "build",
    [
        *(
            lambda a=a, cls=cls: cls(a)
            for a in (0, 1.1, math.nan, "x")
            for cls in (drl.CVaR, drl.VaR, drl.EVaR, drl.StaticCVaR)
        ),
        *(
            lambda cls=cls: cls(math.inf)
            for cls in (drl.MeanVariance, drl.Entropic, drl.Wang, drl.Power, drl.Expectile)
        ),
        lambda: drl.Distortion(lambda u: 1 - u),
    ],
)
def test_invalid_parameters_raise_usage_error(build):
    with pytest.raises(drl.UsageError):
        build()
