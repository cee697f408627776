import math
import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.analysis.summary import summarize_evaluation
from distrl_torch.envs import EnvSpec
from tests.support import NoiseEnv, ScriptedEnv, assert_close, get_weights, make_small_agent

NESTED_SPACE = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]), b=spaces.Dict(c=spaces.MultiBinary(2))
)
OBSERVATION_SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]]),
    spaces.MultiBinary([2, 3]),
    spaces.Box(-1, 1, ()),
    spaces.Box(0, 9, (3, 4), np.int64),
    spaces.Box(-np.inf, np.inf, (2, 2, 2, 2), np.float64),
    spaces.Box(0, 1, (10, 10, 4), bool),
    spaces.Box(0, 255, (20, 20), np.uint8),
    spaces.Box(0, 255, (2, 36, 40, 3), np.uint8),
    spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2)]),
    NESTED_SPACE,
]
ACTION_SPACES = [spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.Discrete(1)]


@pytest.mark.parametrize(
    ("observation_space", "action_space"),
    [(space, ACTION_SPACES[index % 3]) for index, space in enumerate(OBSERVATION_SPACES)],
    ids=str,
)
def test_train_save_load_and_act(observation_space, action_space, tmp_path):
    agent = make_small_agent(lambda: NoiseEnv(observation_space, action_space)).learn(160)
    agent.save(tmp_path / "agent.pt")
    loaded, obs = drl.load(tmp_path / "agent.pt"), observation_space.sample()
    assert action_space.contains(loaded.act(obs))
    assert np.array_equal(loaded.act(obs), agent.act(obs))
    assert torch.equal(loaded.returns(obs).mean(), agent.returns(obs).mean())


def test_image_layouts_give_same_network_input():
    image = np.random.default_rng(0).integers(256, size=(3, 64, 64), dtype=np.uint8)
    for obs, high in (
        (image, 255),
        (image.transpose(1, 2, 0), 255),
        (image.astype(np.float32) / 255, 1),
    ):
        agent = make_small_agent(
            lambda obs=obs, high=high: NoiseEnv(spaces.Box(0, high, obs.shape, obs.dtype))
        )
        frames = torch.from_numpy(agent.config.spec.encode_observation(obs)["frames"])[None].to(agent.device)
        assert_close(agent.critic.preprocessor(frames)[0], image / 255)


def test_multi_discrete_mask_combines_components():
    spec = EnvSpec.from_env(NoiseEnv(spaces.Discrete(2), spaces.MultiDiscrete([2, 3])))
    allowed = spec.action.table[spec.action.encode_mask((np.array([0, 1]), np.array([1, 0, 1])))]
    assert allowed.tolist() == [[1, 0], [1, 2]]


def test_env_may_reuse_observation_buffer():
    class BufferReusingEnv(ScriptedEnv):
        buffer = np.zeros(1, np.float32)

        def observe(self):
            self.buffer[:] = super().observe()
            return self.buffer

    replay = make_small_agent(BufferReusingEnv, num_envs=1, n_step=1).learn(4).trainer.replay
    indices = torch.tensor([1, 2, 4, 5], device=replay.device)  # rows 0 and 3 start the episodes
    assert_close(replay.gather(indices, indices).next_observation["frames"].flatten(), [11, 12, 21, 22])


def test_worker_processes_match_in_process_run():
    in_process, with_workers = (make_small_agent(num_envs=3, workers=count).learn(300) for count in (0, 2))
    assert torch.equal(get_weights(in_process), get_weights(with_workers))
    with_workers.close()


@pytest.mark.parametrize(
    ("get_result", "message"),
    [
        (lambda: (np.array([math.nan]), 0, False, False, {}), "NaN"),
        (lambda: (np.zeros(1), math.inf, False, False, {}), "reward inf"),
        (lambda: (np.zeros(3), 0, False, False, {}), r"shape \(3,\)"),
        (lambda: (np.zeros(1), 0, False, False, {"action_mask": [0, 0]}), "allows no action"),
        (lambda: (np.zeros(1), 0, False, False, {"action_mask": [1]}), "1 entries for 2 actions"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_invalid_step_result_raises_env_error_with_step(get_result, message):
    class FaultyEnv(ScriptedEnv):
        def step(self, action):
            return get_result() if self.episodes == 3 else super().step(action)

    with pytest.raises(drl.EnvError, match=f"At step 32: .*{message}"):
        make_small_agent(FaultyEnv).learn(100)


def test_worker_error_includes_cause():
    with pytest.raises(drl.EnvError, match="At step 2: .*IndexError"):
        make_small_agent(lambda: ScriptedEnv(truncated=False), num_envs=1, workers=1).learn(10)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            lambda: NoiseEnv(spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))),
            "must be a Box, or else Discrete",
        ),
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("no_such_module:Env-v0", "no_such_module"),
        (lambda: NoiseEnv(spaces.Text(5)), "not supported"),
        (lambda: NoiseEnv(spaces.Discrete(2), spaces.MultiDiscrete([100] * 5)), "limit is 10,000"),
        (lambda: NoiseEnv(spaces.Discrete(10**9)), "limit is 1 to 1,000,000"),
        (3, "a function that makes one"),
    ],
)
def test_unsupported_env_raises_usage_error(env, message):
    with pytest.raises(drl.UsageError, match=message):
        drl.Agent(env)


def test_minatar_episodes_depend_only_on_seed():
    uninterrupted = make_small_agent(drl.MinAtar("Breakout")).learn(640)
    paused = make_small_agent(drl.MinAtar("breakout")).learn(320)
    paused.close()
    assert torch.equal(get_weights(uninterrupted), get_weights(paused.learn(320)))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.ones((16, 3)) / 3, "shape"),
        (np.ones((16, 4)), "sum to 1"),
        (lambda obs: 7, "outside"),
        (lambda obs: [0.5, 0.5], "4 probabilities"),
    ],
)
def test_invalid_policy_raises_usage_error(policy, message):
    with pytest.raises(drl.UsageError, match=message):
        make_small_agent(lambda: gymnasium.make("FrozenLake-v1"), policy=policy).learn(8)


def test_unversioned_id_means_newest_version(working_directory):
    for version in (2, 10, 1):
        gymnasium.register(f"Versioned-v{version}", ScriptedEnv, kwargs={"rewards": [version]})
    assert make_small_agent("Versioned").evaluate(1).returns.tolist() == [10]


class OldResetEnv(ScriptedEnv):
    def reset(self):
        return np.zeros(1)


class OldStepEnv(ScriptedEnv):
    def step(self, action):
        return np.zeros(1), 0.0, False, {}


class OldGymEnv:
    reset, step, action_space = OldResetEnv.reset, OldStepEnv.step, None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        *(
            (env, "old Gym API.*GymV21CompatibilityV0")
            for env in (OldResetEnv, OldStepEnv, OldGymEnv, OldGymEnv())
        ),
        (lambda: gymnasium.wrappers.TimeLimit(OldStepEnv(), 5), "old Gym API"),
        (lambda: ScriptedEnv([np.ones(2)]), r"vector of shape \(2,\).*TransformReward"),
    ],
)
def test_other_api_is_refused_with_the_wrapper_to_use(env, message):
    with pytest.raises(drl.UsageError, match=message):
        drl.Agent(env)


@pytest.mark.parametrize("first_draw_step", [0, 20])
def test_global_generators_follow_the_seed_and_are_restored(first_draw_step):
    class GlobalNoiseEnv(ScriptedEnv):
        def observe(self):
            return np.array([np.random.randn() + random.random() if self.time >= first_draw_step else 0])

    def train(outer_seed, steps, should_close=False):
        np.random.seed(outer_seed)
        random.seed(outer_seed)
        agent = make_small_agent(lambda: GlobalNoiseEnv([1] * 25), num_envs=2).learn(steps)
        if should_close:
            agent.close()
        agent.evaluate(1)
        agent.learn(100 - steps)
        assert np.random.rand() == np.random.RandomState(outer_seed).rand()
        assert random.random() == random.Random(outer_seed).random()
        return get_weights(agent)

    assert torch.equal(train(1, 70), train(2, 70))
    assert first_draw_step or torch.equal(train(1, 100), train(2, 70, should_close=True))


def test_episode_that_the_env_ends_is_scored_in_full():
    agent = make_small_agent(lambda: ScriptedEnv([1] * 12_000), policy=lambda _: 0)
    evaluation = agent.evaluate(1)
    assert (evaluation.returns.tolist(), evaluation.cut_count) == ([12_000], 0)


def test_endless_episode_is_cut_and_reported(monkeypatch, caplog):
    monkeypatch.setattr(
        "distrl_torch.agent.episodes.read_env_defaults", lambda *_: {"eval": {"max_steps": 5}, "num_envs": 8}
    )
    agent = make_small_agent(lambda: ScriptedEnv([1] * 99, truncated=False), eval={"max_steps": 5})
    evaluation = agent.evaluate(2)
    assert evaluation.returns.tolist() == [5, 5]
    assert "mean return 5, 2 cut at 5 steps" in caplog.text
    assert summarize_evaluation(evaluation, 0.1, predicts_returns=False)["cut"] == 2


def test_video_passes_render_mode_to_the_constructor():
    class CanvasEnv(ScriptedEnv):
        def __init__(self, render_mode=None):
            super().__init__()
            self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, render_mode
            if render_mode:
                self.canvas = np.full((2, 2, 3), 7, np.uint8)

        def render(self):
            return self.canvas

    with make_small_agent(CanvasEnv).open_collector(1, 0, render=True) as collector:
        collector.reset()
        assert (collector.env.render() == 7).all()
