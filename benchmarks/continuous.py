"""Continuous control at the default settings.

    python benchmarks/continuous.py actions                        # against the closed-form best actions
    python benchmarks/continuous.py scores --envs Pendulum-v1 --steps 10000 --seeds 5
    python benchmarks/continuous.py scores --envs Hopper-v4 --steps 100000 --seeds 2 --calibrate 64
    python benchmarks/continuous.py race --seeds 3                 # beside SB3-contrib's TQC
    python benchmarks/continuous.py speed

Times are CPU seconds of training on one thread. Run `race` and `speed` on an idle machine.
"""

import argparse
import time

import gymnasium
import numpy as np
import torch
from control import check_agent

import distrl_torch as drl

LEVELS = 0.2, 0.5, 1.0
RACE_SCORE, RACE_INTERVAL, RACE_LIMIT, RACE_EPISODES = -200, 500, 20_000, 20


def time_call(function, *arguments, **options):
    start_time = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start_time


def check_actions(arguments):
    print(f"| task | algorithm | found (best) at alpha {LEVELS} |\n|---|---|---|")
    for task in ("Portfolio", "Newsvendor"):
        env = f"distrl/{task}-v0"
        for algorithm in ("actor_critic", "cem"):
            cells = []
            for alpha in LEVELS:
                agent = drl.Agent(env, risk=drl.CVaR(alpha), algorithm=algorithm, seed=arguments.first_seed)
                action = agent.learn(arguments.steps or 6000, progress=False).act(0)[0]
                cells.append(f"{action:.3f} ({gymnasium.make(env).unwrapped.get_best_action(alpha):.3f})")
            print(f"| {task} | {algorithm} | {', '.join(cells)} |", flush=True)


def check_scores(arguments):
    print("| env | seed | score at each fifth | seconds | errors: start, mid-episode |\n|" + "---|" * 5)
    for env in arguments.envs:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            agent, scores, seconds = drl.Agent(env, arguments.head, seed=seed), [], 0.0
            for part in range(5):
                seconds += time_call(agent.learn, arguments.steps // 5, progress=False)
                episodes = arguments.episodes if part == 4 else 4
                scores.append(f"{agent.evaluate(episodes, is_predicted=False).returns.mean():.0f}")
            errors = (
                check_agent(agent, arguments.calibrate)[1].round(2).tolist() if arguments.calibrate else ""
            )
            print(f"| {env} | {seed} | {', '.join(scores)} | {seconds:.0f} | {errors} |", flush=True)


def score_pendulum(select_actions):
    """The mean score from the same initial states for every agent."""
    env = gymnasium.make_vec("Pendulum-v1", RACE_EPISODES)
    observations, total = env.reset(seed=0)[0], 0.0
    for _ in range(200):
        observations, rewards, *_ = env.step(select_actions(observations))
        total += rewards.mean()
    return total


def time_to_score(learn, select_actions):
    seconds = 0.0
    for steps in range(RACE_INTERVAL, RACE_LIMIT + 1, RACE_INTERVAL):
        seconds += time_call(learn, RACE_INTERVAL)
        if score_pendulum(select_actions) >= RACE_SCORE:
            return f"{seconds:.1f} s, {steps:,} steps"
    return f"not within {RACE_LIMIT:,} steps"


def build_peer(env, **settings):
    from sb3_contrib import TQC

    model = TQC("MlpPolicy", env, **settings)
    return lambda steps: model.learn(steps, reset_num_timesteps=False), model


def run_race(arguments):
    """The peer has RL Zoo's settings for Pendulum."""
    print("| seed | defaults | SB3-contrib's TQC |\n|---|---|---|")
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        agent, (learn, model) = (
            drl.Agent("Pendulum-v1", seed=seed),
            build_peer("Pendulum-v1", learning_rate=1e-3, seed=seed),
        )
        ours = time_to_score(agent.learn, agent.act)
        theirs = time_to_score(learn, lambda batch, model=model: model.predict(batch, deterministic=True)[0])
        print(f"| {seed} | {ours} | {theirs} |", flush=True)


def compare_speed(arguments):
    print("| env | preset=tqc, steps/s | SB3-contrib's TQC | ratio |\n|" + "---|" * 4)
    for env in arguments.envs:
        functions = (
            drl.Agent(env, preset="tqc", warmup_steps=300).learn,
            build_peer(env, learning_starts=300)[0],
        )
        for learn in functions:
            learn(400)
        ours, theirs = 200 / np.median([[time_call(learn, 200) for learn in functions] for _ in range(5)], 0)
        print(f"| {env} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |", flush=True)


def main():
    checks = {"actions": check_actions, "scores": check_scores, "race": run_race, "speed": compare_speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--envs", nargs="+", default=["Pendulum-v1", "HalfCheetah-v4"])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--head")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=32, help="of the final evaluation")
    parser.add_argument("--calibrate", type=int, metavar="EPISODES", help="also check the predictions")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    checks[arguments.check](arguments)


if __name__ == "__main__":
    main()
