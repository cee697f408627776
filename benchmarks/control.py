"""Calibration in control: the predicted return distribution beside what the agent's own policy achieves.

Each cell is the error of the mean, the standard deviation and CVaR(0.1), as the median over seeds of its
magnitude. The unit is the achieved standard deviation, or 5% of the range of returns over all states if that
is larger. Predictions are pooled over the episodes' first states, and over their states at half of the median
episode length. The limits are 0.15, 0.15 and 0.25.

    python benchmarks/control.py [--tasks cartpole hedging] [--heads expectile] [--seeds 3] [--alpha 0.1]
    python benchmarks/control.py --runs runs/pong --episodes 200
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import scipy.signal
import torch
import yaml

import distrl_torch as drl
from distrl_torch.specs import map_arrays

TASKS = {  # the environment, its settings, the training steps and the evaluation episodes
    "cartpole": ("CartPole-v1", {}, 100_000, 48),
    "acrobot": ("Acrobot-v1", {}, 100_000, 400),
    "lunar_lander": ("LunarLander-v3", {}, 100_000, 304),
    "trading": ("distrl/Trading-v0", {}, 100_000, 4000),
    "american_put": ("distrl/AmericanPut-v0", {}, 100_000, 4000),
    "hedging": ("distrl/Hedging-v0", {"gamma": 1}, 100_000, 2000),
    "pendulum": ("Pendulum-v1", {}, 20_000, 304),
    "hedging_continuous": ("distrl/HedgingContinuous-v0", {"gamma": 1}, 50_000, 2000),
    "hopper": ("Hopper-v4", {}, 100_000, 64),
    "breakout": (drl.MinAtar("breakout"), {}, 400_000, 496),
    "space_invaders": (drl.MinAtar("space_invaders"), {}, 400_000, 208),
}
LIMITS = 0.15, 0.15, 0.25
NUM_ENVS = 16


class Episode(NamedTuple):
    observations: dict
    """For each checked step that the episode reached, the critic's input and the action."""
    returns: np.ndarray
    """The discounted return from each step."""
    score: float
    observed_range: tuple
    """The extremes of those returns, without any prediction past a time limit."""


def compute_returns(rewards, gamma):
    return scipy.signal.lfilter([1], [1, -gamma], rewards[::-1])[::-1]


@torch.no_grad()
def run_episodes(agent, count, checked_steps):
    """A truncated episode is completed with the predicted mean, which the discount makes negligible."""
    episodes, running, quota = (
        [],
        [([], [], {}) for _ in range(NUM_ENVS)],
        np.full(NUM_ENVS, count // NUM_ENVS),
    )
    with agent.open_collector(NUM_ENVS, seed=1) as collector:
        time_step = collector.reset()
        while quota.any():
            observation = collector.upload_observation(time_step.observation) | collector.actor.memory_state
            observation = map_arrays(torch.clone, observation | {"action": collector.action})
            time_step = collector.step()
            for index in np.flatnonzero(quota):
                rewards, raw_rewards, observations = running[index]
                row = {name: array[index : index + 1] for name, array in observation.items()}
                if len(rewards) in checked_steps:
                    observations[len(rewards)] = map_arrays(torch.clone, row)
                rewards.append(time_step.reward[index])
                raw_rewards.append(time_step.raw_reward[index])
                if time_step.done[index]:
                    returns = observed = compute_returns(rewards, agent.settings.gamma)
                    if not time_step.terminated[index]:
                        rewards[-1] = float(agent.predictor.predict(row, row["action"]).mean())
                        returns = compute_returns(rewards, agent.settings.gamma)
                    extremes = observed.min(), observed.max()
                    episodes.append(Episode(observations, returns, sum(raw_rewards), extremes))
                    running[index], quota[index] = ([], [], {}), quota[index] - 1
    return episodes


def compute_statistics(returns):
    return np.array([float(returns.mean()), float(returns.std()), float(drl.CVaR(0.1)(returns))])


@torch.no_grad()
def measure_errors(critic, episodes, step):
    return_range = np.ptp([episode.observed_range for episode in episodes])
    episodes = [episode for episode in episodes if step in episode.observations]
    batch = map_arrays(lambda *rows: torch.cat(rows), *(episode.observations[step] for episode in episodes))
    atoms = critic.predict(batch, batch["action"]).atoms()
    predicted = compute_statistics(atoms.mix(torch.full_like(atoms.mean(), 1 / len(episodes))))
    achieved = compute_statistics(drl.Atoms.of([episode.returns[step] for episode in episodes]))
    return (predicted - achieved) / max(achieved[1], 0.05 * return_range)


def collect_episodes(agent, count):
    """The episodes, and the steps at which to check them."""
    steps = 0, int(np.median([len(episode.returns) for episode in run_episodes(agent, NUM_ENVS, ())])) // 2
    return run_episodes(agent, count, steps), steps


def check_agent(agent, count):
    """The score, and the errors of the predictor and of the control critic at each checked step."""
    episodes, steps = collect_episodes(agent, count)
    errors = [
        measure_errors(critic, episodes, step) for critic in (agent.predictor, agent.critic) for step in steps
    ]
    return np.mean([episode.score for episode in episodes]), np.array(errors)


def print_row(name, results, seconds):
    scores, errors = zip(*results, strict=True)
    medians = np.median(np.abs(errors), axis=0)
    cells = [
        ("**{}**" if (row > LIMITS).any() else "{}").format(", ".join(f"{x:.2f}" for x in row))
        for row in medians
    ]
    print(
        f"| {name} | {', '.join(f'{score:.4g}' for score in scores)} | {' | '.join(cells)} | {seconds:.0f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--heads", nargs="+", default=[None])
    parser.add_argument("--alpha", type=float, help="train with static CVaR at this level")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", nargs="+", help="check these run directories in place of training")
    parser.add_argument("--episodes", type=int, help="default: the task's")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    overrides = {key: yaml.safe_load(value) for key, value in (item.split("=") for item in arguments.set)}
    risk = arguments.alpha and drl.StaticCVaR(arguments.alpha)
    print(
        "| task | scores | start | mid-episode | control critic: start | mid-episode | seconds |\n|"
        + "---|" * 7
    )
    for path in arguments.runs or ():
        print_row(path, [check_agent(drl.load(path, **overrides), arguments.episodes or 200)], 0)
    for task in () if arguments.runs else arguments.tasks:
        env, settings, steps, episode_count = TASKS[task]
        for head in arguments.heads:
            results, start_time = [], time.perf_counter()
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
                agent = drl.Agent(env, head, risk=risk, seed=seed, **settings | overrides)
                results.append(
                    check_agent(agent.learn(steps, progress=False), arguments.episodes or episode_count)
                )
            print_row(
                f"{task}, {head or 'default'}", results, (time.perf_counter() - start_time) / arguments.seeds
            )


if __name__ == "__main__":
    main()
