"""Shared test environments, factories and assertions."""

import contextlib
import io
import logging
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch import cli
from distrl_torch.config import components, defaults

ROOT = Path(__file__).parents[1]
HEADS, RISKS = defaults.list_options("head"), defaults.list_options("risk")
CONTINUOUS_PRESETS = ["d4pg", "q2_opt", "qr_sac", "tqc"]
PRESETS = [
    name
    for name in defaults.list_options("preset")
    if name not in ("none", "large", "cql", "hanabi_rainbow", *CONTINUOUS_PRESETS)
]
CORE_HEADS = ["categorical", "quantile", "expectile", "moment"]

SMALL_SETTINGS = {"warmup_steps": 64, "batch_size": 16, "replay.capacity": 2000, "network.hidden": 16}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
"""The default device of agents in tests."""
SMALL_OVERRIDES = [f"{key}={value}" for key, value in SMALL_SETTINGS.items()]


def load_component(group, name):
    return components.instantiate(defaults.read_option(group, name), group)


def make_small_agent(env="CartPole-v1", head=None, **settings):
    return drl.Agent(env, head, **SMALL_SETTINGS | settings)


def make_atoms(values, probs=None, dtype=torch.float64):
    values = torch.tensor(values, dtype=dtype)
    return drl.Atoms.of(values) if probs is None else drl.Atoms(values, torch.tensor(probs, dtype=dtype))


def make_random_atoms(*shape, dtype=torch.float64):
    return drl.Atoms(torch.randn(shape, dtype=dtype), (2 * torch.randn(shape, dtype=dtype)).softmax(-1))


def make_random_mdp(seed, states=5, actions=2, outcomes=3, gamma=0.8):
    """A random MDP and policy. Rewards depend on the next state, and some outcomes are terminal."""
    rng = np.random.default_rng(seed)
    shape = states, actions, outcomes
    probs = rng.dirichlet(np.ones(outcomes), (states, actions))
    mdp = drl.tabular.MDP(
        probs, rng.integers(states, size=shape), rng.uniform(-1, 1, shape), rng.random(shape) < 0.15, gamma
    )
    return mdp, torch.tensor(rng.dirichlet(np.ones(actions), states))


def assert_close(actual, expected, *, atol=1e-6, rtol=0):
    actual, expected = (x.detach().cpu() if torch.is_tensor(x) else x for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=rtol, equal_nan=False)


def get_weights(agent):
    """The tensors of the online critic and of the one that acts."""
    tensors = [*agent.state.critic.state_dict().values(), *agent.critic.state_dict().values()]
    return torch.cat([tensor.flatten().float() for tensor in tensors]).cpu()


def build_command(*args):
    return [sys.executable, "-P", "-c", "from distrl_torch.cli import main; main()", *map(str, args)]


SUBPROCESS_ENV = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


def run_distrl(*args, cwd, check=True):
    result = subprocess.run(
        build_command(*args), cwd=cwd, env=os.environ | SUBPROCESS_ENV, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def call_distrl(*args):
    """Run the command line in this process, and return its output. An error raises `SystemExit`."""
    log, thread_count = logging.getLogger("distrl_torch"), torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
        patch.setattr(sys, "argv", ["distrl", *map(str, args)])
        patch.setattr(sys, "path", sys.path.copy())
        patch.setenv("HYDRA_FULL_ERROR", "0")
        patch.setattr(log, "handlers", [])
        patch.setattr(log, "propagate", True)
        try:
            cli.main()
        finally:
            log.setLevel(logging.NOTSET)
            torch.set_num_threads(thread_count)
    return output.getvalue()


def format_overrides(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def assert_learn_updates_every_parameter(agent, steps):
    """The return normalizer also rescales the output layer, but only the optimizer changes the others."""
    before = {name: parameter.clone() for name, parameter in agent.state.critic.named_parameters()}
    after = dict(agent.learn(steps).state.critic.named_parameters())
    assert [name for name in before if torch.equal(before[name], after[name])] == []


class ScriptedEnv(gymnasium.Env):
    """Emits `rewards` in order, then the given end flags. The observation is `10 * episode + step`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, rewards=(1, 2), terminated=False, truncated=True):
        self.rewards, self.end_flags, self.episodes = rewards, (terminated, truncated), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes, self.time = self.episodes + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        end_flags = self.end_flags if self.time == len(self.rewards) else (False, False)
        return self.observe(), self.rewards[self.time - 1], *end_flags, {}

    def observe(self):
        return np.array([10 * self.episodes + self.time], np.float32)


class NoiseEnv(gymnasium.Env):
    """Samples observations from any space, and asserts that each action is in the action space."""

    def __init__(self, observations, actions=None, length=5):
        self.observation_space, self.length = observations, length
        self.action_space = actions or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return self.observation_space.sample(), self.np_random.normal(), self.time == self.length, False, {}


def make_box_env():
    return NoiseEnv(spaces.Box(-1, 1, (3,)), spaces.Box(np.float32([-1, 2]), np.float32([3, 2.5])))


def make_image_env():
    return NoiseEnv(spaces.Box(0, 255, (36, 36, 1), np.uint8))
