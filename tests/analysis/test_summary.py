import numpy as np
import scipy.stats

from distrl_torch.analysis.summary import bootstrap_statistics
from tests.support import assert_close


def test_statistics_and_intervals_match_reference():
    returns = np.arange(1.0, 401)
    statistics = bootstrap_statistics(returns, 0.1)
    assert_close([entry["value"] for entry in statistics.values()], [200.5, returns.std(), 40, 20.5])
    reference = scipy.stats.bootstrap([returns], lambda x: np.sort(x)[:40].mean(), method="percentile", rng=0)
    assert_close(
        [statistics["cvar"]["low"], statistics["cvar"]["high"]], reference.confidence_interval, rtol=0.01
    )
