"""Agents that learn from a dataset."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from tests.support import (
    SMALL_OVERRIDES,
    SMALL_SETTINGS,
    NoiseEnv,
    assert_close,
    call_distrl,
    get_weights,
    make_box_env,
    make_small_agent,
)

SMALL = {"network.hidden": 16, "batch_size": 32}


def make_bandit_dataset(actions, rewards, **spaces_by_name):
    ones = np.ones(len(actions), bool)
    return drl.Dataset.from_arrays(
        np.zeros((len(actions), 1)), actions, rewards, ones, ~ones, **spaces_by_name
    )


def write_table(path, actions=("wait", "treat")):
    """Two steps. The second action pays 1 in the first step, and costs 1 in the second."""
    rows = ["episode,step,choice,reward,terminated"]
    for episode in range(40):
        for step in range(2):
            action = episode >> step & 1
            rows.append(f"{episode},{step},{actions[action]},{action * (1 - 2 * step)},{step == 1}")
    path.write_text("\n".join(rows))
    return path


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_unlogged_and_rare_actions_are_excluded_at_any_reward_scale(scale):
    """Action 2 was lucky once, and action 3 was never logged."""
    actions = np.array([0] * 300 + [1] * 100 + [2])
    dataset = make_bandit_dataset(
        actions, scale * np.array([-2, -1, 3])[actions], action_space=spaces.Discrete(4)
    )
    agent = drl.Agent(dataset, **SMALL | {"optimizer.lr": 0.01}).learn(300)
    assert (agent.steps, agent.state.counters.updates) == (300, 300)
    assert agent.act([0.0]) == 1
    assert_close(agent.returns([0.0]).mean()[:2] / scale, [-2, -1], atol=0.15)


def test_risk_measure_changes_the_offline_choice():
    actions = np.arange(400) % 2
    dataset = make_bandit_dataset(actions, actions * np.where(np.arange(400) % 8 == 1, -2, 2))
    agent = drl.Agent(dataset, risk=drl.CVaR(0.2), **SMALL | {"optimizer.lr": 0.01}).learn(200)
    assert (agent.act([0.0]), agent.with_risk(drl.Mean()).act([0.0])) == (0, 1)


def test_continuous_actor_stays_near_narrow_data():
    """The reward rises with the action, so an unconstrained actor extrapolates to the bound."""
    actions = np.random.default_rng(0).normal(-0.5, 0.02, (400, 1)).astype(np.float32)
    rewards = actions[:, 0] + np.random.default_rng(1).normal(0, 0.05, 400)
    dataset = make_bandit_dataset(actions, rewards, action_space=spaces.Box(-1, 1, (1,)))
    settings = SMALL | {"actor.hidden": 8, "optimizer.lr": 0.005, "head": drl.Quantiles(8)}
    constrained, free = (
        drl.Agent(dataset, **settings, offline=offline).learn(400) for offline in ({}, {"weight": 0})
    )
    assert abs(constrained.act([0.0])[0] + 0.5) < 0.15
    assert abs(free.act([0.0])[0] + 0.5) > 0.3


@torch.no_grad()
def test_cql_penalty_matches_its_paper():
    dataset = make_small_agent().collect_dataset(3, epsilon=1)
    agents = [
        drl.Agent(dataset, preset="cql", **SMALL, offline={"conservatism": weight}) for weight in (4, 0)
    ]
    updates = agents[0].trainer.updates
    batch = updates.source.sample(8)[1]
    penalized, plain = (
        loss(batch, loss.compute_targets(batch)).losses
        for loss in (agent.trainer.updates.learner.objectives[0].loss for agent in agents)
    )
    means = agents[0].critic(batch.observation).mean(-1)
    assert_close(penalized - plain, 4 * (means.exp().sum(1).log() - means[range(8), batch.action]), atol=1e-3)


def test_batches_match_the_logged_transitions():
    """The observation is the row's index, so each sampled return can be recomputed from a plain list."""
    lengths, terminated = [1, 4, 2, 3], [True, False, True, False]
    rewards = np.arange(1.0, 11)
    dataset = drl.Dataset(
        spaces.Box(0, 99, (1,)),
        spaces.Discrete(1),
        np.arange(14)[:, None],
        np.zeros(10, int),
        rewards,
        lengths,
        terminated,
    )
    expected, row, step = {}, 0, 0
    for length, is_terminated in zip(lengths, terminated, strict=True):
        for offset in range(length):
            count = min(3, length - offset)
            discount = 0 if is_terminated and offset + count == length else 0.5**count
            total = sum(0.5**k * rewards[step + offset + k] for k in range(count))
            expected[row + offset] = [total, discount, row + offset + count]
        row, step = row + length + 1, step + length
    batch = drl.Agent(dataset, gamma=0.5, n_step=3, cut_traces=False).trainer.updates.source.sample(400)[1]
    fields = batch.observation["frames"], batch.reward, batch.discount, batch.next_observation["frames"]
    rows = torch.stack([field.flatten() for field in fields], 1)[batch.weight > 0].tolist()
    assert {int(start): rest for start, *rest in rows} == expected


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=3),
        spaces.Box(0, 255, (6, 7, 3), np.uint8),
        spaces.Dict(
            a=spaces.Box(-1, 1, (2, 2)), b=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
        ),
    ],
    ids=["discrete", "image", "nested"],
)
def test_collected_episodes_equal_what_the_environment_returned(space):
    log = []

    class RecordingEnv(gymnasium.Wrapper):
        def step(self, action):
            result = super().step(action)
            log.append((round(result[1], 9), action, result[0]))
            return result

    agent = make_small_agent(lambda: RecordingEnv(NoiseEnv(space, length=3)))
    dataset = agent.collect_dataset(20, epsilon=0.5)
    assert (dataset.episode_lengths.tolist(), dataset.terminated.all()) == ([3] * 20, True)
    steps = {reward: (action, observation) for reward, action, observation in log}
    rows = list(
        gymnasium.vector.utils.iterate(gymnasium.vector.utils.batch_space(space, 80), dataset.observations)
    )
    for step, reward in enumerate(dataset.rewards.tolist()):
        action, observation = steps[round(reward, 9)]
        assert dataset.actions[step] == action
        assert np.array_equal(
            *(spaces.flatten(space, each) for each in (rows[step + step // 3 + 1], observation))
        )
    assert drl.Agent(dataset, **SMALL).learn(4).act(rows[0]) in range(3)


def test_run_replay_loads_as_a_dataset_and_trains_an_agent(tmp_path):
    """CartPole's position advances by 0.02 times its velocity, which checks each row against the next."""
    run = drl.train(
        steps=400, run_dir=tmp_path / "run", **SMALL_SETTINGS | {"replay.capacity": 320, "eval.episodes": 0}
    )
    dataset = drl.load_dataset(run)
    assert 280 < dataset.step_count < 320
    assert 0 < dataset.terminated.sum() < dataset.episode_count
    moves = dataset.relabel_rewards(lambda before, _, after: after[:, 0] - before[:, 0] - 0.02 * before[:, 1])
    assert_close(moves.rewards, 0)
    pushes = dataset.relabel_rewards(lambda before, _, after: after[:, 1] > before[:, 1])
    assert np.array_equal(pushes.rewards, dataset.actions)
    drl.Agent("CartPole-v1", dataset=run, **SMALL).learn(4).save(tmp_path / "agent.pt")
    assert drl.load(tmp_path / "agent.pt").learn(4).state.counters.updates == 8


@pytest.mark.parametrize(
    "make_env", [lambda: gymnasium.make("CartPole-v1"), make_box_env], ids=["discrete", "box"]
)
def test_offline_agent_continues_online_with_the_dataset_in_its_batches(make_env):
    dataset = (
        make_small_agent(make_env)
        .collect_dataset(6)
        .relabel_rewards(lambda _, actions, __: [77] * len(actions))
    )
    offline, observation = drl.Agent(dataset, **SMALL).learn(20), dataset.observations[0]
    online = offline.with_env(make_env, n_step=1)
    assert_close(online.returns(observation).mean(), offline.returns(observation).mean(), atol=1e-4)
    batch = online.learn(64).trainer.updates.source.sample(100)[1]
    assert (batch.reward[:, 0] == 77).sum() == 50
    assert online.state.counters.updates > 0
    assert offline.evaluate(2, env=make_env).lengths.min() > 0
    with pytest.raises(drl.UsageError, match="has a dataset and no environment"):
        offline.evaluate(2)


def test_fixed_policy_is_evaluated_on_the_dataset(tmp_path):
    dataset = drl.load_dataset(write_table(tmp_path / "logs.csv", (0, 1)), {"action": "choice"})
    agent = drl.Agent(dataset, policy=lambda _: 1, gamma=0.5, **SMALL | {"optimizer.lr": 0.01}).learn(300)
    assert_close(agent.returns([0.0]).mean(), [-0.5, 0.5], atol=0.1)


def test_commands_need_no_environment(tmp_path):
    table, root = write_table(tmp_path / "my logs.csv"), tmp_path / "runs"
    arguments = [
        f"dataset.path={table}",
        "dataset.columns.action=choice",
        *SMALL_OVERRIDES,
        "optimizer.lr=0.01",
    ]
    output = call_distrl("train", *arguments, "steps=200", f"root={root}")
    (run,) = root.iterdir()
    assert "the estimate is optimistic" in " ".join(output.split())
    assert_close(json.loads((run / "estimate.json").read_text())["estimated"]["mean"]["value"], 1)
    assert [path.name for path in (run / "checkpoint").iterdir()] == ["state.pt"]
    assert drl.load_dataset(table, {"action": "choice"}).fingerprint in (run / "config.yaml").read_text()

    call_distrl("train", f"run_dir={run}", "steps=208")
    whole = drl.train(
        dataset={"path": table, "columns": {"action": "choice"}},
        steps=208,
        run_dir=tmp_path / "whole",
        **SMALL_SETTINGS | {"optimizer.lr": 0.01},
    )
    assert torch.equal(get_weights(drl.load(run)), get_weights(drl.load(whole)))
    assert "Coverage 100.0%" in " ".join(call_distrl("eval", run, "--dataset", table).split())
    call_distrl("report", root)
    assert "off-policy estimate" in (root / "report" / "index.html").read_text()
    with pytest.raises(SystemExit, match=r"action_names \['cut', 'wait'\], but the agent learned"):
        call_distrl("eval", run, "--dataset", write_table(tmp_path / "other.csv", ("wait", "cut")))

    table.write_text(table.read_text().replace("-1", "-2"))
    with pytest.raises(SystemExit, match="has changed since this agent learned from it"):
        call_distrl("train", f"run_dir={run}", "steps=300")
    table.unlink()
    assert "checked it in onnxruntime" in call_distrl("export", run)
    assert drl.load(run).act([0.0]) == 0  # `treat`


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"replay.priority": 0.5}, "sampled uniformly"),
        ({"offline.fraction": 0.5}, "give `env`"),
        ({"algorithm": "cem"}, "cannot be kept near the logged actions"),
        ({"env": "Pendulum-v1"}, "The dataset does not fit the agent's spaces"),
    ],
)
def test_unusable_settings_are_rejected(settings, message):
    dataset = make_bandit_dataset(np.linspace(0, 1, 8), np.zeros(8))
    with pytest.raises(drl.UsageError, match=message):
        drl.Agent(**{"env": None, "dataset": dataset} | settings).learn(1)
