"""Train heads on tasks with exact solutions, and compare the distribution predicted at the start state.

python benchmarks/calibration.py                        # the four core heads, at default settings
python benchmarks/calibration.py --agents c51 qr_dqn    # any head or preset
python benchmarks/calibration.py --set n_step=1         # other settings
"""

import argparse
import functools
import time

import gymnasium
import numpy as np
import torch
import yaml

import distrl_torch as drl
from distrl_torch.config.defaults import list_options
from distrl_torch.tasks import textbook

CVAR = drl.CVaR(0.1)
SHORT_SCHEDULE = {"warmup_steps": 1000, "target.every": 256, "explore.steps": 10_000, "update_every": 16}
"""Replaces the presets' schedules, which are for 50M steps. Their heads and optimizers are unchanged."""


def build_frozen_lake(scale):
    lake = drl.tabular.MDP.from_table(gymnasium.make("FrozenLake-v1").unwrapped.P, 0.95)
    return drl.tabular.MDP(lake.probs, lake.next, scale * lake.rewards, lake.terminal, lake.gamma)


TASKS = {  # the MDP's constructor and the training steps
    "bernoulli": (textbook.bernoulli, 60_000),
    "skewed": (textbook.skewed_chain, 60_000),
    "lake": (build_frozen_lake, 60_000),
    "crash": (textbook.crash, 300_000),
    "noisy": (textbook.noisy, 300_000),
}
CASES = [*TASKS, "bernoulli*0.01", "bernoulli*1000", "skewed*0.01", "skewed*1000"]


@functools.cache
def solve_case(case):
    """The MDP, its optimal policy and first action, and that action's mean, standard deviation and CVaR."""
    name, _, scale = case.partition("*")
    mdp = TASKS[name][0](float(scale or 1))
    policy = drl.tabular.control(mdp, drl.Moments(1)).policy
    action = int(policy[0].argmax())
    mean, variance = drl.tabular.moments(mdp, policy, central=True)[0, action]
    cvar = CVAR(drl.tabular.evaluate(mdp, policy, drl.Categorical(4001))[0, action])
    return mdp, policy, action, (float(mean), float(variance.sqrt()), float(cvar))


def compute_statistics(distribution):
    return np.array([float(distribution.mean()), float(distribution.std()), float(CVAR(distribution))])


def compute_errors(predicted, expected):
    """The errors of `compute_statistics(predicted)`, divided by the expected standard deviation."""
    return (compute_statistics(predicted) - expected) / expected[1]


def measure_errors(agent_name, case, seed, **settings):
    mdp, policy, action, expected = solve_case(case)
    defaults = (
        {"preset": agent_name, **SHORT_SCHEDULE}
        if agent_name not in list_options("head")
        else {"head": agent_name}
    )
    agent = drl.Agent(
        mdp.env, policy=policy if mdp.actions > 1 else None, gamma=mdp.gamma, seed=seed, **defaults | settings
    )
    predicted = agent.learn(TASKS[case.partition("*")[0]][1], progress=False).returns(0)[action]
    return compute_errors(predicted, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agents", nargs="+", default=["categorical", "quantile", "expectile", "moment"])
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = {key: yaml.safe_load(value) for key, value in (item.split("=") for item in arguments.set)}
    torch.set_num_threads(1)
    print("| agent | task | mean (s.d.) | s.d. | CVaR (s.d.) | within limits | seconds |\n|" + "---|" * 7)
    for name in arguments.agents:
        for case in arguments.cases:
            start_time = time.perf_counter()
            mean, std, cvar = measure_errors(name, case, arguments.seed, **settings)
            is_within_limits = abs(mean) <= 0.1 and abs(std) <= 0.1 and (abs(cvar) <= 0.2 or name == "moment")
            seconds = time.perf_counter() - start_time
            print(
                f"| {name} | {case} | {mean:+.2f} | {std:+.0%} | {cvar:+.2f} | "
                f"{'yes' if is_within_limits else 'NO'} | {seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
