"""Evaluation episodes and their returns."""

import numpy as np

from tests.support import ScriptedEnv, assert_close, make_small_agent


def test_short_episodes_are_not_overrepresented():
    class RandomLengthEnv(ScriptedEnv):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            self.rewards = [1] * (1 if self.np_random.random() < 0.5 else 40)
            return result

    agent = make_small_agent(RandomLengthEnv)
    returns = agent.evaluate(200).returns
    assert 0.4 < np.mean(returns == 1) < 0.6
    assert_close(agent.evaluate(21).returns, returns[:21])


def test_returns_match_hand_computation():
    result = make_small_agent(lambda: ScriptedEnv((1, 2, 4), terminated=True), gamma=0.5).evaluate(3)
    assert_close(
        [result.returns, result.discounted, result.realized, result.lengths],
        [[7] * 3, [3] * 3, [3] * 3, [3] * 3],
    )
    assert not result.truncated.any()


def test_max_steps_truncates_episodes_without_a_time_limit():
    agent = make_small_agent(lambda: ScriptedEnv([1] * 99, truncated=False), eval={"max_steps": 30})
    result = agent.evaluate(2)
    assert result.lengths.tolist() == [30, 30]
    assert result.truncated.all()
