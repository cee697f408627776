"""`act` and `returns` on batches, against a loop over single observations."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

import distrl_torch as drl
from distrl_torch.training import inference
from tests.support import NoiseEnv, assert_close, make_small_agent

VECTOR, CATEGORY = spaces.Box(-1, 1, (3,)), spaces.Discrete(4, start=-1)
PAIR, TEXT = spaces.Tuple([CATEGORY, CATEGORY]), spaces.Text(1, charset="abc")
SPACES = {
    "vector": VECTOR,
    "one_feature": spaces.Box(-1, 1, (1,)),
    "scalar": spaces.Box(-1, 1, ()),
    "discrete": CATEGORY,
    "multi_discrete": spaces.MultiDiscrete([[2, 3], [4, 5]]),
    "multi_binary": spaces.MultiBinary(3),
    "image": spaces.Box(0, 255, (6, 7, 3), np.uint8),
    "text": TEXT,
    "tuple": PAIR,
    "nested_tuple": spaces.Tuple([PAIR, spaces.Dict(a=VECTOR)]),
    "dict": spaces.Dict(
        camera=spaces.Box(0, 1, (2, 5, 5)), state=spaces.Tuple([VECTOR, CATEGORY]), goal=TEXT
    ),
}


def make_agent(space, actions=None, **settings):
    agent = make_small_agent(lambda: NoiseEnv(space, actions), **settings)
    for parameter in agent.critic.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    space.seed(0)
    return agent


def stack_rows(space, rows):
    return concatenate(space, rows, create_empty_array(space, len(rows)))


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_batch_matches_single_observations(space, monkeypatch):
    monkeypatch.setattr(inference, "MAX_CHUNK_ROWS", 4)
    agent = make_agent(space)
    for count in (1, 2, 3, 9):
        rows = [space.sample() for _ in range(count)]
        frames = [agent.config.spec.encode_observation(row) for row in rows]
        inputs = {
            name: torch.tensor(np.array([row[name] for row in frames]), device=agent.device)
            for name in frames[0]
        }
        expected = agent.critic.predict(inputs).quantile(0.3)
        assert_close(torch.stack([agent.returns(row).quantile(0.3) for row in rows]), expected, atol=1e-4)
        for batch in (rows, stack_rows(space, rows)):
            assert agent.returns(batch).mean().shape == (count, 3)
            assert_close(agent.returns(batch).quantile(0.3), expected, atol=1e-4)
            assert agent.act(batch).tolist() == [agent.act(row) for row in rows]


@pytest.mark.parametrize(
    "actions", [CATEGORY, spaces.MultiDiscrete([2, 3]), spaces.Tuple([CATEGORY, spaces.Discrete(3)])], ids=str
)
def test_batched_masks_select_actions_of_the_vector_space(actions):
    agent, rng = make_agent(VECTOR, actions), np.random.default_rng(0)
    spec, batch, vector_space = agent.config.spec.action, torch.randn(5, 3), batch_space(actions, 5)
    codes = rng.integers(spec.counts, size=(5, len(spec.counts)))
    columns = tuple(
        np.eye(count, dtype=np.int8)[code] for count, code in zip(spec.counts, codes.T, strict=True)
    )
    for masks in (columns, np.hstack(columns), tuple(np.hstack(columns)), list(zip(*columns, strict=True))):
        chosen = agent.act(batch, masks)
        assert vector_space.contains(chosen)
        assert (
            np.reshape([*iterate(vector_space, chosen)], (5, -1)).tolist() == (codes + spec.starts).tolist()
        )


@pytest.mark.parametrize("policy", [None, lambda obs: np.eye(3)[obs["state"][1] % 3] / 2 + 1 / 6])
def test_batch_uses_the_masks_in_its_observations(policy):
    space = spaces.Dict(state=PAIR, action_mask=spaces.MultiBinary(3))
    rows = [space.sample() | {"action_mask": np.eye(3, dtype=np.int8)[index]} for index in (2, 0, 1, 2)]
    agent = make_agent(space, policy=policy)
    assert agent.act(rows).tolist() == agent.act(stack_rows(space, rows)).tolist() == [2, 0, 1, 2]


def test_fixed_policy_receives_each_observation_of_a_batch():
    agent = make_agent(PAIR, policy=lambda obs: obs[1])
    assert agent.act((np.array([0, 0, 0]), np.array([2, 0, 1]))).tolist() == [2, 0, 1]


def test_static_cvar_keeps_a_stock_for_each_row():
    agent, rng = make_agent(VECTOR, risk=drl.StaticCVaR(0.5), gamma=0.5), np.random.default_rng(0)
    observations, rewards = rng.normal(size=(6, 4, 3)), rng.normal(size=(6, 4)) / 4
    done, results = rng.random((6, 4)) < 0.3, []
    for batch, reward, flags in zip(observations, rewards, done, strict=True):
        actions = agent.act(batch, reward=reward)
        agent.reset(flags)
        results.append((actions, agent.returns(batch).mean()))
    for call in (agent.act, agent.returns):
        with pytest.raises(drl.UsageError, match="running 4 episode"):
            call(observations[0, :2])
    with pytest.raises(drl.UsageError, match="`reward` has 1 entries for 4"):
        agent.act(observations[0], reward=0.0)
    for row in range(4):
        agent.reset()
        for step, (actions, means) in enumerate(results):
            assert agent.act(observations[step, row], reward=rewards[step, row]) == actions[row]
            if done[step, row]:
                agent.reset()
            assert_close(agent.returns(observations[step, row]).mean(), means[row], atol=1e-4)


@pytest.mark.parametrize(
    ("space", "observations", "mask", "message"),
    [
        (VECTOR, np.zeros((3, 5)), None, r"has shape \(3, 5\).*has shape \(B, 3\)"),
        (VECTOR, np.zeros((2, 2, 3)), None, r"has shape \(2, 2, 3\)"),
        (VECTOR, np.zeros((0, 3)), None, "empty"),
        (VECTOR, [], None, "empty"),
        (VECTOR, [[0, 0, 0], [0, np.nan, 0]], None, "NaN"),
        (VECTOR, np.zeros((3, 3)), [1, 1, 0], "need a mask each"),
        (VECTOR, np.zeros((2, 3)), [[1, 1, 0], [0, 0, 0]], "allows no action"),
        (SPACES["one_feature"], np.zeros(4), None, r"has shape \(B, 1\)"),
        (CATEGORY, [0, 3, 1], None, "is 3, which is outside"),
        (CATEGORY, [0, 0.5], None, "is 0.5, which is outside"),
        (PAIR, [[0, 1], [2, 0]], None, "ambiguous"),
        (spaces.Dict(a=VECTOR), [{"a": np.zeros(3)}, {"a": np.zeros(2)}], None, r"\['a'\] cannot be read"),
        (PAIR, (0, 1, 2), None, "3 entries"),
        (PAIR, (np.zeros(2), np.zeros(3)), None, "one batch size"),
        (spaces.Dict(a=VECTOR), [{"a": np.zeros(2)}], None, r"\['a'\] has shape \(2,\)"),
    ],
)
def test_invalid_batch_is_rejected(space, observations, mask, message):
    with pytest.raises(drl.UsageError, match=message):
        make_agent(space).act(observations, mask)
