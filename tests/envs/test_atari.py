"""Atari environments, on the real ale-py."""

import gymnasium
import numpy as np
import pytest

import distrl_torch as drl
from distrl_torch.config.environment import build_env
from distrl_torch.envs import VectorEnvOptions
from tests.support import (
    CORE_HEADS,
    PRESETS,
    assert_close,
    assert_learn_updates_every_parameter,
    make_small_agent,
)


def run_random_episode(atari, max_steps, **options):
    env, rng = atari.create_vector_env(VectorEnvOptions(1, seed=0, **options)), np.random.default_rng(0)
    env.reset()
    steps, action_count = [], atari.read_spec().action.count
    while len(steps) < max_steps and not (steps and steps[-1].done[0]):
        env.step_async(rng.integers(action_count, size=1))
        steps.append(env.step_wait())
    env.close()
    return steps


@pytest.mark.parametrize(("protocol", "termination_count"), [("sticky", 1), ("noop", 3)])
def test_episode_spans_all_lives_and_keeps_raw_rewards(protocol, termination_count):
    steps = run_random_episode(drl.Atari("space_invaders", protocol), 2000)
    raw_rewards = np.concatenate([step.raw_reward for step in steps])
    assert steps[-1].done[0]
    assert sum(step.terminated[0] for step in steps) == termination_count
    assert raw_rewards.max() >= 5
    assert_close(np.concatenate([step.reward for step in steps]), raw_rewards > 0)


def test_time_limit_truncates_and_keeps_final_observation():
    *earlier, previous, last = run_random_episode(drl.Atari("pong"), 60, max_episode_steps=50)
    assert (len(earlier), previous.done[0], last.done[0], last.terminated[0]) == (48, False, True, False)
    assert (last.final_observation["frames"][0, :3] == previous.observation["frames"][0, 1:]).all()
    assert not last.observation["frames"][0, :3].any()


def test_replay_reconstructs_emulator_frame_stacks(monkeypatch):
    settings = {"num_envs": 2, "n_step": 1, "warmup_steps": 10**6, "replay.capacity": 100}
    agent = make_small_agent("ALE/Breakout-v5", **settings).learn(2)
    replay, env = agent.trainer.replay, agent.trainer.collector.env
    steps, step_wait = [], env.step_wait
    monkeypatch.setattr(env, "step_wait", lambda: steps.append(step_wait()) or steps[-1])
    agent.learn(2)
    for _ in range(260):
        indices = replay.storage.to_indices(replay.storage.cursor)
        agent.learn(2)
        batch, (previous, last) = replay.gather(indices, indices), steps[-2:]
        assert np.array_equal(batch.observation["frames"].cpu(), previous.observation["frames"])
        assert np.array_equal(batch.next_observation["frames"][:, 0].cpu(), last.final_observation["frames"])
    assert agent.state.episodes.episode_count > 0


def test_emulator_seeds_differ_across_run_seeds():
    seeds = [drl.Atari("pong").create_vector_env(VectorEnvOptions(4, seed)).seeds for seed in (0, 1)]
    assert len(set(np.concatenate(seeds))) == 8


def test_calls_that_would_hang_ale_raise_usage_error():
    env = drl.Atari("pong").create_vector_env(VectorEnvOptions(1, 0))
    env.reset()
    for call in (env.step_wait, lambda: env.step_async(np.array([6]))):
        with pytest.raises(drl.UsageError):
            call()


@pytest.mark.parametrize(
    "name",
    [
        "SpaceInvaders",
        "space_invaders",
        "ALE/SpaceInvaders-v5",
        "SpaceInvadersNoFrameskip-v4",
        "Space Invaders",
    ],
)
def test_game_names_are_normalized(name):
    assert drl.Atari(name).game == "space_invaders"


def test_unknown_game_suggests_closest_name():
    with pytest.raises(drl.UsageError, match="Did you mean 'breakout'"):
        drl.Atari("brekout")


@pytest.mark.parametrize(
    "option", [*({"head": head} for head in CORE_HEADS), *({"preset": name} for name in PRESETS)], ids=str
)
def test_every_head_and_preset_trains(option):
    agent = make_small_agent(
        "ALE/Pong-v5", num_envs=2, batch_size=2, warmup_steps=32, update_every=4, **option
    )
    assert_learn_updates_every_parameter(agent, 40)
    assert agent.state.counters.updates == 2


@pytest.mark.parametrize(
    "version", ["ALE/Pong-v5", "Pong-v0", "Pong-v4", "PongNoFrameskip-v0", "PongNoFrameskip-v4"]
)
def test_id_has_the_stochasticity_that_ale_registers(version):
    registered = gymnasium.spec(version).kwargs
    for atari in (build_env(version, lambda _: False), drl.Atari(version)):
        assert atari.get_repeat_probability() == registered["repeat_action_probability"]
        assert atari.get_frameskip() == (4 if "NoFrameskip" in version else registered["frameskip"])


def test_deterministic_id_has_a_fixed_skip_and_no_sticky_actions():
    assert build_env("PongDeterministic-v4", lambda _: False) == drl.Atari("pong", "noop")
    assert drl.Atari("SpaceInvadersDeterministic-v4").frameskip == 3
    assert drl.Atari("Pong-v4", frameskip=4) == drl.Atari("pong", "noop")


def test_ram_mode_and_difficulty_match_ale():
    options = {"obs_type": "ram", "mode": 1, "difficulty": 1, "full_action_space": True}
    options |= {"repeat_action_probability": 0.0}
    env = build_env(drl.Gym("ALE/SpaceInvaders-v5", options), lambda _: False).get_constructor()()
    expected = gymnasium.make("ALE/SpaceInvaders-v5", **options)
    assert np.array_equal(env.reset(seed=0)[0], expected.reset(seed=0)[0])
    for action in range(18):
        assert np.array_equal(env.step(action)[0], expected.step(action)[0])
    with pytest.raises(drl.UsageError, match=r"no mode 9: choose from \[0, 1\]"):
        drl.Atari("pong", mode=9).read_spec()


def test_single_emulator_matches_threaded_one():
    options = {"repeat_action_probability": 0.0, "reward_clipping": False, "full_action_space": True}
    threaded, single = (
        run_random_episode(drl.Atari("space_invaders", mode=mode, **options), 150) for mode in (None, 0)
    )
    for steps in (threaded, single):
        assert max(step.reward[0] for step in steps) >= 5
    for first, second in zip(threaded, single, strict=True):
        assert first.reward == second.reward
        assert_close(first.observation["frames"].astype(int), second.observation["frames"], atol=1)


def test_single_emulator_terminates_the_return_at_each_life():
    steps = run_random_episode(drl.Atari("Breakout-v4"), 2000)
    assert (sum(step.terminated[0] for step in steps), sum(step.done[0] for step in steps)) == (5, 1)


@pytest.mark.parametrize("obs_type", ["ram", "rgb"])
def test_other_observation_types_train(obs_type):
    settings = {"num_envs": 1, "batch_size": 2, "warmup_steps": 16, "update_every": 4, "replay.capacity": 100}
    assert_learn_updates_every_parameter(
        make_small_agent(drl.Atari("pong", obs_type=obs_type), **settings), 32
    )
