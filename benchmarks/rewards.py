"""Rewards that are rare, far from zero, of mixed scale or long-lasting, at the default settings.

python benchmarks/rewards.py [--cases rare offset_1e6] [--seed 0]
"""

import argparse
import functools

import gymnasium
import numpy as np

import distrl_torch as drl

STEPS = 100_000


class RewardEnv(gymnasium.Env):
    """Each step draws a uniform state, and pays `draw_reward(rng, state, action)`."""

    def __init__(self, draw_reward, states=1, actions=2, is_continuing=False):
        self.observation_space = gymnasium.spaces.Discrete(states)
        self.action_space = gymnasium.spaces.Discrete(actions)
        self.draw_reward, self.is_continuing = draw_reward, is_continuing

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(self.observation_space.n)), 0
        return self.state, {}

    def step(self, action):
        self.time += 1
        reward = self.draw_reward(self.np_random, self.state, action)
        return self.state, reward, not self.is_continuing, self.time == 200, {}


def make_rare_case(probability, head):
    """Action 0 pays 1 or, rarely, a loss that makes its mean -2. Action 1 pays 0."""

    def draw_reward(rng, state, action):
        return 0 if action else -3 / probability if rng.random() < probability else 1

    return {"draw_reward": draw_reward}, {"head": head}, "means -2 and 0; action 1"


def make_offset_case(offset):
    rules = {"draw_reward": lambda rng, state, action: offset + rng.normal()}
    return rules, {}, f"mean {offset:g}; s.d. 1"


CASES = {  # the environment's arguments, the agent's settings and the true values in state 0
    "rare": make_rare_case(1e-3, None),
    "rare_categorical": make_rare_case(1e-4, "categorical"),
    "offset_1e3": make_offset_case(1e3),
    "offset_1e6": make_offset_case(1e6),
    "mixed_scale": (
        {
            "draw_reward": lambda rng, state, action: (1, 1e4)[state // 2] * rng.normal(action / 2),
            "states": 4,
        },
        {},
        "means 0 and 0.5; s.d. 1; action 1",
    ),
    "long_horizon": (
        {"draw_reward": lambda rng, state, action: rng.normal(1), "actions": 1, "is_continuing": True},
        {"gamma": 0.999},
        "mean 1000; s.d. 22.4",
    ),
}


def describe_observed_rewards(agent):
    """The sample mean and standard deviation of the rewards of action 0, over all states."""
    storage = agent.trainer.replay.storage
    indices = storage.list_indices([0] * len(storage.cursor), storage.cursor.tolist())
    is_selected = ~storage.read("first", indices) & (storage.read("action", indices) == 0)
    rewards = storage.read("reward", indices[is_selected]).double()
    return f"{rewards.mean():.2f}, {rewards.std():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    print("| case | true | mean of each action | s.d. | action | rewards of action 0 |\n|" + "---|" * 6)
    for name in arguments.cases:
        rules, settings, expected = CASES[name]
        agent = drl.Agent(functools.partial(RewardEnv, **rules), seed=arguments.seed, **settings)
        returns = agent.learn(arguments.steps, progress=False).returns(0)
        means, stds = (np.round(values.double().numpy(), 2) for values in (returns.mean(), returns.std()))
        observed = describe_observed_rewards(agent)
        print(f"| {name} | {expected} | {means} | {stds} | {agent.act(0)} | {observed} |", flush=True)


if __name__ == "__main__":
    main()
