"""Off-policy evaluation and offline control, against exact answers.

    python benchmarks/offline.py estimates [--tasks cliff trading] [--redraws 40]
    python benchmarks/offline.py risk [--tasks betting] [--seeds 3]

An estimate has 2,000 episodes, and control has 10,000.
Errors are in true standard deviations. `width` is the mean width of the 95%
interval, over 3.92 standard deviations of the estimates.
"""

import argparse
import time

import gymnasium
import numpy as np
import torch
from risk import LEVELS, estimate_cvar

import distrl_torch as drl
from distrl_torch import tabular
from distrl_torch.config.defaults import read_option
from distrl_torch.tasks import finite

EPISODES, GAMMA, EPSILON = 2000, 0.99, 0.3
CONTROL_EPISODES = 10_000
MEASURES = drl.Mean(), drl.CVaR(0.1)


def add_noise(action, count, epsilon):
    return epsilon / count + (1 - epsilon) * (np.arange(count) == action)


def build_finite_policies(task):
    """The logging policy is a noisy risk-neutral one, and the evaluated one is greedy in CVaR(0.5)."""
    mdp = finite.TASKS[task]()
    neutral = tabular.control(mdp, drl.Moments(1)).policy.numpy()
    averse = tabular.control(mdp, drl.Quantiles(), risk=drl.CVaR(0.5)).policy.numpy()
    return (1 - EPSILON) * neutral + EPSILON / mdp.actions, averse


def trade_on_price(observation, gain):
    _, price, position = observation
    return int(np.clip(round(10 + 5 * (gain * (1 - price) - 0.3 * position)), 0, 20))


def build_task(task):
    """The id, the logging policy and the evaluated policy."""
    if task in finite.TASKS:
        return f"distrl/{task.title()}-v0", *build_finite_policies(task)
    if task.startswith("trading"):  # the bold policy's worst episodes take actions that were rarely logged
        return (
            "distrl/Trading-v0",
            lambda observation: add_noise(trade_on_price(observation, 0.5), 21, 0.7),
            lambda observation: trade_on_price(observation, 1.5 if task == "trading_bold" else 0.8),
        )
    # The sparse logs rarely hold the put at the low prices where the evaluated policy does.
    low_price_rate, rate = (0.85, 0.15) if task == "american_put_sparse" else (0.3, 0.05)
    return (
        "distrl/AmericanPut-v0",
        lambda observation: add_noise(0, 2, 2 * (low_price_rate if observation[1] < 0.85 else rate)),
        lambda observation: int(observation[1] < 0.7),
    )


def log_episodes(env, policy, seed, count=EPISODES):
    return drl.Agent(env, policy=policy).collect_dataset(count, epsilon=0, seed=seed)


def simulate_returns(env_id, policy):
    """The truth: of a million episodes of a finite task, or of 50,000 of another."""
    env = gymnasium.make(env_id)
    if not callable(policy):
        return drl.Atoms.of(tabular.monte_carlo(env.unwrapped.mdp, torch.tensor(policy), 10**6))
    returns = np.zeros(50_000)
    env.reset(seed=0)
    for episode in range(len(returns)):
        (observation, _), discount, terminated = env.reset(), 1.0, False
        while not terminated:
            observation, reward, terminated, _, _ = env.step(policy(observation))
            returns[episode] += discount * reward
            discount *= GAMMA
    return drl.Atoms.of(returns)


def check_estimates(arguments):
    print(
        "| task | method | measure | truth | median error | worst | held | width | seconds |\n|" + "---|" * 9
    )
    for task in arguments.tasks or [
        "cliff",
        "inventory",
        "trading",
        "trading_bold",
        "american_put",
        "american_put_sparse",
    ]:
        env, logging_policy, policy = build_task(task)
        truth, estimates, seconds = simulate_returns(env, policy), [], 0.0
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.redraws):
            dataset, start_time = log_episodes(env, logging_policy, seed), time.process_time()
            estimates.append(drl.evaluate_offline(dataset, policy, GAMMA, seed))
            seconds += (time.process_time() - start_time) / arguments.redraws
        for risk in MEASURES:
            true_value, values = (
                float(risk(truth)),
                np.array([float(risk(each.returns)) for each in estimates]),
            )
            lows, highs = np.array([each.get_interval(risk) for each in estimates]).T
            errors = abs(values - true_value) / float(truth.std())
            held = ((lows <= true_value) & (true_value <= highs)).sum()
            width = (highs - lows).mean() / (3.92 * values.std(ddof=1))
            print(
                f"| {task} | {estimates[0].method} | {risk} | {true_value:.4g} | {np.median(errors):.3f} "
                f"| {errors.max():.3f} | {held}/{len(values)} | {width:.2f} | {seconds:.1f} |",
                flush=True,
            )


def check_risk(arguments):
    print("| task | alpha | neutral | optimum | gap closed, for each seed | seconds |\n|" + "---|" * 6)
    for task in arguments.tasks or LEVELS:
        mdp, alpha, env = finite.TASKS[task](), LEVELS[task], f"distrl/{task.title()}-v0"
        policy = tabular.control(mdp, drl.Moments(1)).policy
        neutral = float(drl.CVaR(alpha)(drl.Atoms.of(tabular.monte_carlo(mdp, policy, 10**6))))
        optimum, gaps, start_time = tabular.static_cvar(mdp, alpha, points=4001).cvar, [], time.process_time()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            dataset = log_episodes(
                env, (1 - EPSILON) * policy.numpy() + EPSILON / mdp.actions, seed, CONTROL_EPISODES
            )
            agent = drl.Agent(dataset, risk=drl.StaticCVaR(alpha), seed=seed)
            agent.learn(read_option("family", "offline")["steps"], progress=False)
            gaps.append(f"{(estimate_cvar(mdp, agent, alpha) - neutral) / (optimum - neutral):.0%}")
        seconds = (time.process_time() - start_time) / arguments.seeds
        print(
            f"| {task} | {alpha} | {neutral:.3f} | {optimum:.3f} | {', '.join(gaps)} | {seconds:.0f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["estimates", "risk"])
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--redraws", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    {"estimates": check_estimates, "risk": check_risk}[arguments.check](arguments)


if __name__ == "__main__":
    main()
