"""A policy that the user gives."""

import numpy as np
import pytest
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.envs import EnvSpec
from distrl_torch.policies import FixedPolicy
from distrl_torch.specs import TimeStep
from tests.support import NoiseEnv, ScriptedEnv, assert_close, make_small_agent

SPEC = EnvSpec.from_env(NoiseEnv(spaces.Discrete(3)))


def make_truncated_step(count, mask, final_mask):
    """`count` episodes are truncated at raw observation 1, and the next ones start at 0."""
    observation, final_observation = (
        {"raw": np.full(count, raw, object), "action_mask": np.tile(np.array(flags, bool), (count, 1))}
        for raw, flags in [(0, mask), (1, final_mask)]
    )
    zeros, true = np.zeros(count), np.ones(count, bool)
    return TimeStep(observation, final_observation, zeros, zeros, ~true, true, true)


@pytest.mark.parametrize(
    ("mask", "final_mask", "expected", "final_expected"),
    [
        ([1, 1, 1], [1, 1, 1], [0.2, 0.2, 0.6], [0.5, 0.5, 0]),
        ([0, 1, 1], [1, 0, 1], [0, 0.25, 0.75], [1, 0, 0]),
        ([1, 1, 0], [0, 0, 0], [0.5, 0.5, 0], [0.5, 0.5, 0]),  # an empty final mask is ignored
    ],
)
def test_sampled_actions_follow_probabilities_conditional_on_mask(mask, final_mask, expected, final_expected):
    policy = FixedPolicy([[0.2, 0.2, 0.6], [0.5, 0.5, 0.0]].__getitem__, SPEC)
    time_step = policy.annotate_step(make_truncated_step(3000, mask, final_mask))
    for observation, probabilities in zip(time_step[:2], (expected, final_expected), strict=True):
        frequencies = np.bincount(policy.select_action(observation), minlength=3) / 3000
        assert_close(frequencies, probabilities, atol=0.03)
        assert not frequencies[np.equal(probabilities, 0)].any()


def test_act_samples_probabilities_and_never_a_masked_action():
    agent, observation = make_small_agent(policy=lambda _: [0.9, 0.1]), np.zeros(4)
    assert_close(np.mean([agent.act(observation) for _ in range(1000)]), 0.1, atol=0.03)
    assert {agent.act(observation, mask=[0, 1]) for _ in range(100)} == {1}


@pytest.mark.parametrize(
    ("result", "message"),
    [(0, "mask"), ([1.0, 0.0], "mask"), (2, "outside"), ([0.5, 0.6], "sum to 1"), ([1.0], "2 probabilities")],
)
def test_invalid_policy_output_is_rejected(result, message):
    with pytest.raises(drl.UsageError, match=message):
        make_small_agent(policy=lambda _: result).act(np.zeros(4), mask=[0, 1])


def test_truncated_transition_stores_policy_action_of_final_observation():
    """Observations end in 0, 1 and 2. The policy takes action 1 only at the final one."""
    agent = make_small_agent(ScriptedEnv, policy=lambda observation: int(observation[0] % 10 == 2), n_step=1)
    _, batch = agent.learn(48).trainer.replay.sample(200)
    is_transition = batch.weight > 0
    is_final = batch.next_observation["frames"][is_transition].flatten() % 10 == 2
    assert 0 < is_final.sum() < len(is_final)
    assert batch.next_observation["policy_action"][is_transition].flatten().tolist() == is_final.tolist()
