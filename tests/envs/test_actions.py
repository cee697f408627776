"""Action spaces and action masks."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.envs.actions import ActionSpec
from tests.support import NoiseEnv, make_small_agent

SPACES = [
    (spaces.MultiBinary(3), 8),
    (spaces.MultiDiscrete([2, 3], np.int32), 6),
    (spaces.Tuple([spaces.Discrete(3, start=1), spaces.Tuple([spaces.MultiBinary(2)])]), 12),
]


@pytest.mark.parametrize(("space", "count"), SPACES, ids=str)
def test_indices_enumerate_the_space_in_its_dtype(space, count, tmp_path):
    make_small_agent(lambda: NoiseEnv(spaces.Discrete(2), space)).learn(80).save(tmp_path / "agent.pt")
    spec = drl.load(tmp_path / "agent.pt").config.spec.action
    actions = [spec.decode_action(index) for index in range(spec.count)]
    assert len({spaces.flatten(space, action).tobytes() for action in actions}) == count
    assert all(map(space.contains, actions))
    assert [*map(spec.encode_action, actions)] == [*range(count)]
    assert spec.table.dtype == (space.dtype or np.int64)


def test_fixed_policy_may_return_a_tuple_action():
    space = spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)])
    agent = make_small_agent(lambda: NoiseEnv(spaces.Discrete(2), space), policy=lambda _: (2, [0, 1]))
    first, second = agent.act(0)
    assert (first, second.tolist()) == (2, [0, 1])


@pytest.mark.parametrize("components", [([0, 1], [1, 0, 1]), ([0, 1], [1, 1])])
def test_concatenated_mask_allows_the_product_of_its_components(components):
    spec = ActionSpec.from_space(spaces.MultiDiscrete([*map(len, components)]))
    allowed = spec.table[spec.encode_mask(np.concatenate(components))]
    assert [*map(tuple, allowed)] == [*itertools.product(*map(np.flatnonzero, components))]


def test_mask_with_the_shape_of_nvec_lists_combinations():
    spec = ActionSpec.from_space(spaces.MultiDiscrete([2, 2]))
    assert spec.table[spec.encode_mask(np.eye(2))].tolist() == [[0, 0], [1, 1]]


class MaskedEnv(gymnasium.Env):
    """One random action is legal at each step, and any other fails an assertion."""

    action_space = spaces.Discrete(4)

    def __init__(self, convention):
        self.convention, self.observation_space = convention, spaces.Discrete(1)
        if convention == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4))
        if convention == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def step(self, action):
        assert self.mask[action]
        observation, info = self.observe()
        return observation, 1.0, self.np_random.random() < 0.2, False, info

    def observe(self):
        self.mask = np.eye(4, dtype=np.int8)[self.np_random.integers(4)]
        entry = {"action_mask": self.mask}
        return entry if self.convention == "observation" else 0, entry if self.convention == "info" else {}


@pytest.mark.parametrize("mode", [None, *gymnasium.vector.AutoresetMode])
@pytest.mark.parametrize("convention", ["info", "observation", "method"])
def test_masked_action_is_never_taken(convention, mode):
    def make_env():
        return gymnasium.wrappers.TimeLimit(MaskedEnv(convention), 4)

    env = gymnasium.vector.SyncVectorEnv([make_env] * 2, autoreset_mode=mode) if mode else make_env
    assert make_small_agent(env).learn(80).evaluate(4).returns.min() >= 1


def test_act_reads_the_mask_in_the_observation():
    agent = make_small_agent(lambda: MaskedEnv("observation"))
    assert [agent.act({"action_mask": mask}) for mask in np.eye(4, dtype=np.int8)] == [0, 1, 2, 3]
