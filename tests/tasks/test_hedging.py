import numpy as np
import scipy.stats

from distrl_torch.tasks.hedging import DeltaBandHedge, Hedging
from tests.support import assert_close


def get_price(env):
    return float(env.states["price"])


def test_return_is_premium_plus_share_gains_less_payoff_and_fees():
    env, rng = Hedging(), np.random.default_rng(0)
    observation, _ = env.reset(seed=0)
    half_std = 0.015 * 60**0.5 / 2
    assert_close(observation["delta"], [scipy.stats.norm.cdf(half_std)])
    expected, total, position = 100 * 100 * (2 * scipy.stats.norm.cdf(half_std) - 1), 0.0, 0
    for step, action in enumerate(rng.integers(6, size=60)):
        price = get_price(env)
        _, reward, terminated, *_ = env.step(action)
        expected += 20 * action * (get_price(env) - price) - 0.15 * abs(20 * action - position)
        total, position = total + reward, 20 * action
        assert terminated == (step == 59)
    assert_close(total, expected - 100 * max(get_price(env) - 100, 0))


def test_price_changes_are_scaled_student_t():
    env = Hedging(steps=3000)
    env.reset(seed=0)
    prices = np.array([(env.step(0), get_price(env))[1] for _ in range(3000)])
    changes = (prices[1:] / prices[:-1] - 1) * 2**0.5 / 0.015
    assert scipy.stats.kstest(changes, scipy.stats.t(4).cdf).pvalue > 0.01


def test_delta_band_hedge_trades_only_outside_its_band():
    actions = [DeltaBandHedge(15)({"delta": [delta], "position": [40]}) for delta in (0.54, 0.56, 0.26, 0.05)]
    assert actions == [2, 3, 2, 0]
