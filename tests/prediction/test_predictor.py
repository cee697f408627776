"""The predictor: the return distribution of the policy that acts."""

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.runs.run import Run
from distrl_torch.training import on_policy
from tests.support import SMALL_SETTINGS, assert_close, get_weights, make_small_agent


class DriftlessEnv(gymnasium.Env):
    """Five standard normal rewards whatever the actions, so every policy's return is N(0, 5)."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (9,))
    action_space = gymnasium.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.get_observation(), {}

    def step(self, action):
        self.time += 1
        return self.get_observation(), self.np_random.normal(), self.time == 5, False, {}

    def get_observation(self):
        return np.array([self.time, *self.np_random.normal(size=8)], np.float32)


class CountingEnv(gymnasium.Env):
    """Logs each step. An observation is a number that no other observation has."""

    observation_space = gymnasium.spaces.Box(0, 10_000, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, log):
        self.log = log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.log.append(None)
        self.number = len(self.log)
        return np.array([self.number], np.float32), {}

    def step(self, action):
        reward, ending = float(self.np_random.integers(5)), self.np_random.integers(12)
        self.log.append((self.number, action, reward, len(self.log) + 1, ending == 0, ending == 1))
        self.number = len(self.log)
        return np.array([self.number], np.float32), reward, ending == 0, ending == 1, {}


@pytest.mark.parametrize(("capacity", "row_count"), [(2000, 60), (90, 60)])
def test_on_policy_returns_match_plain_list(capacity, row_count, monkeypatch):
    monkeypatch.setattr(on_policy, "MAX_RETURN_STEPS", 4)
    log, settings = [], {"num_envs": 3, "gamma": 0.5, "warmup_steps": 10**6, "replay.capacity": capacity}
    agent = make_small_agent(lambda: CountingEnv(log), device="cpu", **settings).learn(240)
    steps = {step[0]: step for step in log if step}
    returns = on_policy.OnPolicyReturns(agent.trainer.replay, row_count, agent.policy, agent.state.memory)
    batch = returns.sample(300)
    lengths = set()
    for row, number in enumerate(batch.observation["frames"].flatten().tolist()):
        assert batch.action[row] == steps[number][1]
        total, discount, length = 0, 1, 0
        while True:
            _, _, reward, number, terminated, truncated = steps[number]
            total, discount, length = total + discount * reward, discount * 0.5 * (not terminated), length + 1
            greedy_action = agent.act([number])  # no update has changed the policy
            if terminated or truncated or length == 4 or steps.get(number, [0, -1])[1] != greedy_action:
                break
        lengths.add(length)
        assert (batch.reward[row], batch.discount[row]) == (total, discount)
        assert batch.next_observation["frames"][row] == number
        assert terminated or batch.next_observation["policy_action"][row] == greedy_action
    assert lengths == {1, 2, 3, 4}


def test_predictor_finds_no_profit_without_drift_where_control_critic_does():
    settings = {"gamma": 1, "update_every": 8, "target.every": 64, "explore.steps": 1000, "batch_size": 64}
    settings |= {"cut_traces": True, "explore.epsilon": 0.1}  # short traces maximize most often
    agent = drl.Agent(DriftlessEnv, device="cpu", **settings).learn(8000)
    means = [agent.evaluate(200, is_predicted=flag).predicted.mean().mean() for flag in (False, True)]
    assert means[0] > 0.4 * 5**0.5
    assert abs(means[1]) < 0.15 * 5**0.5


def test_predictions_and_split_calls_leave_training_unchanged():
    whole, split = make_small_agent().learn(720), make_small_agent()
    for _ in range(3):
        split.learn(240).returns(np.zeros(4))
    assert split.state.predictor is not None
    assert torch.equal(get_weights(split), get_weights(whole))


def test_default_schedules_do_not_depend_on_length_of_first_call():
    short, long = make_small_agent(), make_small_agent()
    for agent, horizon in ((short, 1), (long, 10**7)):
        while agent.steps < 400:
            agent.advance_training(400, horizon)
    assert torch.equal(get_weights(short), get_weights(long))


@pytest.mark.parametrize("settings", [{"preset": "qr_dqn"}, {"prediction.updates": 0}])
def test_critic_predicts_for_presets_and_if_predictor_is_disabled(settings):
    agent = make_small_agent(**settings).learn(160)
    assert agent.predictor is agent.critic


def test_saved_agent_and_interrupted_run_predict_as_live_agent(tmp_path, monkeypatch):
    agent = make_small_agent().learn(320)
    agent.save(tmp_path / "agent.pt")
    save_checkpoint = Run.save_checkpoint

    def save_and_interrupt(run):
        save_checkpoint(run, blocking=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(Run, "save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        drl.train("CartPole-v1", run_dir=tmp_path / "run", checkpoint={"every": 320}, **SMALL_SETTINGS)
    expected = agent.returns(np.zeros(4)).mean()
    for name in ("agent.pt", "run"):
        assert_close(drl.load(tmp_path / name).returns(np.zeros(4)).mean(), expected)
    control = agent.critic.predict({"frames": torch.zeros(1, 1, 4, device=agent.device)}).mean()[0]
    assert (control != expected).all()
