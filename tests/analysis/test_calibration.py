import numpy as np
import pytest
import scipy.stats
import torch

import distrl_torch as drl
from distrl_torch.analysis.calibration import compute_calibration
from distrl_torch.training.evaluation import Evaluation
from tests.support import ScriptedEnv, assert_close, make_small_agent


def calibrate_points(points, realized):
    predicted = drl.Atoms.of(torch.tensor(points).expand(len(realized), -1))
    return compute_calibration(Evaluation(*[realized] * 4, "default", predicted, realized, 0 * realized))


def test_calibration_matches_analytic_values_for_normal_returns():
    normal = scipy.stats.norm.ppf((np.arange(200) + 0.5) / 200)
    realized = np.random.default_rng(0).normal(size=4000)
    exact, narrow = calibrate_points(normal, realized), calibrate_points(normal / 2, realized)
    assert_close(list(exact.coverage.values()), list(exact.coverage), atol=0.02)
    assert_close(exact.crps, np.pi**-0.5, atol=0.01)
    assert_close(narrow.coverage[0.9], 2 * scipy.stats.norm.cdf(1.645 / 2) - 1, atol=0.02)
    assert_close(exact.plot().lines[1].get_ydata(), np.linspace(0, 1, 21), atol=0.02)


def test_discrete_returns_tolerate_small_prediction_errors():
    realized = np.random.default_rng(0).integers(2, size=4000).astype(float)
    assert_close(calibrate_points([0.001, 0.999], realized).reliability, np.linspace(0, 1, 21), atol=0.02)


def test_truncated_return_bootstraps_from_prediction():
    agent = make_small_agent(lambda: ScriptedEnv((1, 2)), gamma=0.5)
    with torch.no_grad():
        agent.critic.head.output.weight.zero_()
        agent.critic.head.output.bias.fill_(8)
    result = agent.evaluate(2)
    assert_close(
        [result.discounted, result.realized, result.bootstrap_discounts], [[2, 2], [4, 4], [0.25, 0.25]]
    )


def test_atari_is_calibrated_against_clipped_returns():
    result = make_small_agent("ALE/SpaceInvaders-v5", gamma=1, eval={"epsilon": 1.0}).evaluate(1)
    assert 0 < 5 * result.realized[0] <= result.returns[0] == result.discounted[0]


def test_calibrate_rejects_mean_head():
    with pytest.raises(drl.UsageError, match="no distribution"):
        make_small_agent(head="mean").calibrate()
