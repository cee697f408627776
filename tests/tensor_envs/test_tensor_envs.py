import gymnasium
import numpy as np
import pytest
import scipy.stats
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch import factory, tabular
from distrl_torch.agent import episodes
from distrl_torch.tasks import finite
from distrl_torch.tasks.cartpole import CartPole
from distrl_torch.tensor_envs.noise import compute_bits, compute_uniform
from distrl_torch.training.tensor_collector import TensorCollector
from tests.support import assert_close, get_weights, make_small_agent
from tests.training.test_capture import META, MetaOnlyMode


class Counter(drl.TensorEnv):
    """Counts up by the action, 1 to 3, from 10, and terminates at 16. It forbids the last action."""

    def __init__(self, reward_scale=1.0):
        self.reward_scale = torch.tensor(reward_scale)
        self.observation_space = spaces.Dict(
            count=spaces.Discrete(10, start=10), action_mask=spaces.MultiBinary(3)
        )
        self.action_space = spaces.Discrete(3, start=1)

    def create_states(self, noise):
        return {"count": torch.full_like(noise[:, 0], 10, dtype=torch.int64), "last": noise[:, 0].long()}

    def advance_states(self, states, actions, noise):
        count = states["count"] + actions
        return {"count": count, "last": actions}, self.reward_scale * actions, count >= 16

    def observe_states(self, states):
        mask = torch.stack([states["last"] != action for action in (1, 2, 3)], 1)
        return {"count": states["count"], "action_mask": mask}


def test_bits_match_the_published_splitmix64_outputs():
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert [value % 2**64 for value in compute_bits(torch.tensor(0), torch.arange(1, 4)).tolist()] == expected


def test_noise_is_uniform_and_uncorrelated_between_episodes_and_steps():
    noise = compute_uniform(
        compute_bits(torch.tensor(5), torch.arange(5000))[:, None], torch.arange(4)
    ).numpy()
    assert scipy.stats.kstest(noise.ravel(), "uniform").pvalue > 0.01
    assert_close(np.corrcoef(np.hstack([noise[1:], noise[:-1]]).T), np.eye(8), atol=0.05)


def test_cartpole_matches_gymnasium():
    ours, reference, rng = CartPole(), gymnasium.make("CartPole-v1"), np.random.default_rng(0)
    for seed in range(5):
        assert_close(ours.reset(seed=seed)[0], reference.reset(seed=seed)[0])
        terminated = False
        while not terminated:
            observation, reward, terminated, *_ = reference.step(action := int(rng.integers(2)))
            result = ours.step(action)
            assert_close(result[0], observation)
            assert result[1:3] == (reward, terminated)


def test_logged_episodes_follow_the_dynamics_and_the_mask():
    agent = make_small_agent(Counter)
    dataset = agent.collect_dataset(30, epsilon=1.0)
    starts = np.cumsum([0, *dataset.episode_lengths])
    for actions in np.split(dataset.actions, starts[1:-1]):
        assert actions[:-1].sum() < 6 <= actions.sum()
        assert np.diff(actions).all()
    assert_close(dataset.rewards, dataset.actions)
    assert isinstance(agent.trainer.collector, TensorCollector)


def test_replay_holds_the_counts_and_the_rewards():
    replay = make_small_agent(Counter, num_envs=1).learn(200).state.replay
    rows = {
        name: column[: int(replay.storage.cursor)].cpu() for name, column in replay.storage.columns.items()
    }
    counts, is_step = rows["frames"][:, 0], ~rows["first"]
    assert_close(counts[rows["first"]], 0)
    assert_close(counts.diff()[is_step[1:]], rows["reward"][is_step])
    assert_close(rows["action"][is_step] + 1, rows["reward"][is_step])
    assert torch.equal(rows["terminated"][is_step], counts[is_step] >= 6)


def test_evaluation_matches_the_exact_distribution():
    mdp, agent = finite.inventory(), make_small_agent("distrl/Inventory-v0")
    policy = np.eye(mdp.actions)[agent.act(np.arange(mdp.states))]
    expected = tabular.monte_carlo(mdp, policy, 20_000)
    actual = agent.evaluate(20_000).discounted
    assert scipy.stats.ks_2samp(actual.round(6), np.round(np.asarray(expected), 6)).pvalue > 0.001


def test_episodes_do_not_depend_on_the_number_of_environments(monkeypatch):
    agent = make_small_agent("distrl/CartPole-v0")
    expected = agent.evaluate(50, seed=3).returns
    monkeypatch.setattr(episodes, "MAX_BATCHED_ENVS", 3)
    assert_close(agent.evaluate(20, seed=3).returns, expected[:20])
    assert not np.array_equal(agent.evaluate(20, seed=4).returns, expected[:20])


def test_fixed_policy_meets_the_same_episodes_as_a_learned_one():
    agent = make_small_agent("distrl/Hedging-v0")
    fixed = make_small_agent("distrl/Hedging-v0", policy=agent.act)
    assert_close(fixed.evaluate(3).returns, agent.evaluate(3).returns)


def test_fixed_policy_sees_the_final_observation_of_a_truncated_episode():
    seen = set()

    def choose_action(observation):
        seen.add(observation["count"])
        return 1 + int(observation["action_mask"].argmax())

    make_small_agent(lambda: gymnasium.wrappers.TimeLimit(Counter(), 2), policy=choose_action).learn(40)
    assert {10, 11, 13} <= seen


def test_time_limit_truncates():
    evaluation = make_small_agent(lambda: gymnasium.wrappers.TimeLimit(Counter(), 1)).evaluate(5)
    assert evaluation.truncated.all()
    assert_close(evaluation.lengths, 1)


class DoubledCounter(Counter):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


@pytest.mark.parametrize(
    "env", [DoubledCounter, lambda: gymnasium.wrappers.TransformReward(Counter(), lambda reward: 2 * reward)]
)
def test_wrappers_and_overrides_are_not_skipped(env):
    assert make_small_agent(env).evaluate(5).returns.min() >= 12


def test_closed_environment_continues_its_episodes():
    whole, split = (make_small_agent("distrl/Hedging-v0") for _ in range(2))
    split.learn(104).close()
    assert torch.equal(get_weights(split.learn(96)), get_weights(whole.learn(200)))


class LearnedSimulator(Counter):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.Linear(1, 1)

    def advance_states(self, states, actions, noise):
        states, _, terminated = super().advance_states(states, actions, noise)
        return states, self.model(actions.float()[:, None])[:, 0], terminated


def test_module_attribute_is_frozen_in_a_copy():
    env = LearnedSimulator()
    model = make_small_agent(env).learn(8).state.collector.env.env.model
    assert (env.model.weight.requires_grad, model.weight.requires_grad) == (True, False)


def test_ambiguous_mask_and_tuple_actions_are_rejected():
    env = Counter()
    env.action_space = spaces.MultiDiscrete([1, 3])
    env.advance_states = lambda states, actions, noise: Counter.advance_states(
        env, states, actions[:, 1], noise
    )
    with pytest.raises(drl.EnvError, match=r"mask has shape \[1, 3\], not \[1, 1, 3\]"):
        make_small_agent(env).learn(8)
    env.action_space = spaces.Tuple([spaces.Discrete(3)])
    with pytest.raises(drl.UsageError, match="cannot be a Tuple"):
        make_small_agent(env).learn(8)


def override_step(function):
    class Broken(Counter):
        def advance_states(self, states, actions, noise):
            return function(*super().advance_states(states, actions, noise))

    return Broken


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda states, reward, done: (states, reward[:, None], done), r"of shape \[8\], not \[8, 1\]"),
        (lambda states, reward, done: (states, reward, done.long()), "boolean flags"),
        (
            lambda states, reward, done: (states | {"last": reward}, reward, done),
            "but advance_states gave",
        ),
        (lambda states, reward, done: (states, torch.rand_like(reward), done), "use only `noise`"),
        (lambda states, reward, done: (states, reward / ~done, done), "NaN or infinity"),
        (lambda states, reward, done: (states, reward, done & ~done), "a category outside"),
    ],
)
def test_malformed_step_is_rejected(function, message):
    with pytest.raises(drl.EnvError, match=message):
        make_small_agent(override_step(function)).learn(200)


def test_malformed_step_leaves_the_replay_finite():
    agent = make_small_agent(override_step(lambda states, reward, done: (states, reward / ~done, done)))
    with pytest.raises(drl.EnvError):
        agent.learn(200)
    storage = agent.state.replay.storage
    assert storage.read("reward", storage.list_indices([0] * 8, storage.cursor.tolist())).isfinite().all()


@pytest.mark.parametrize(
    "name", ["Cliff", "CartPole", "AmericanPut", "Trading", "Hedging", "HedgingContinuous", "Portfolio"]
)
def test_step_reads_no_tensor_on_the_host(name, monkeypatch):
    monkeypatch.setattr(torch, "allclose", lambda *_, **__: True)
    config = make_small_agent(f"distrl/{name}-v0", device="cpu").config
    collector = factory.build_trainer(config, factory.build_state(config, META), META).collector
    env = collector.create_env(0)
    with MetaOnlyMode():
        assert env.advance(collector.action).reward.shape == (config.settings.num_envs,)
