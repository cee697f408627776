"""Epsilon-greedy exploration and action masks."""

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.policies import ConstantPolicy, EpsilonGreedy
from tests.support import assert_close, make_small_agent


@pytest.mark.parametrize(
    ("epsilon", "mask", "expected"),
    [
        (0.0, [1, 1, 1, 1], [1, 0, 0, 0]),
        (0.4, [1, 1, 1, 1], [0.7, 0.1, 0.1, 0.1]),
        (0.6, [1, 0, 1, 1], [0.6, 0, 0.2, 0.2]),
        (1.0, [0, 1, 0, 1], [0, 0.5, 0, 0.5]),
    ],
)
def test_epsilon_greedy_action_frequencies(epsilon, mask, expected):
    policy = EpsilonGreedy(ConstantPolicy(), torch.tensor(epsilon))
    actions = policy.select_action({"action_mask": torch.tensor(mask).bool().expand(50_000, 4)})
    frequencies = actions.bincount(minlength=4) / len(actions)
    assert_close(frequencies, expected, atol=0.01)
    assert not frequencies[torch.tensor(expected) == 0].any()


class RandomMaskWrapper(gymnasium.Wrapper):
    """Allows two of four actions at each step, and asserts that the action is one of them."""

    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], self.draw_mask(False)

    def step(self, action):
        assert self.mask[action]
        observation, reward, terminated, truncated, _ = self.env.step(action % 2)
        return observation, reward, terminated, truncated, self.draw_mask(terminated)

    def draw_mask(self, terminated):
        self.mask = self.np_random.permutation([1, 1, 0, 0]).astype(np.int8) * (not terminated)
        return {"action_mask": self.mask}


def test_action_masks_apply_in_training_evaluation_and_act():
    agent = make_small_agent(lambda: RandomMaskWrapper(gymnasium.make("CartPole-v1")), explore={"steps": 100})
    agent.learn(600).evaluate(5)
    assert [agent.act(np.zeros(4), mask=mask) for mask in np.eye(4)] == [0, 1, 2, 3]
    with pytest.raises(drl.UsageError, match="no action"):
        agent.act(np.zeros(4), mask=[0, 0, 0, 0])
