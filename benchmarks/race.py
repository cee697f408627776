"""Seconds of training until CartPole's score is 475: the defaults, and SB3-contrib's tuned QR-DQN.

Each is evaluated on 10 episodes every 1,024 steps, outside the timing. Both use one thread.

    python benchmarks/race.py [--seeds 5]
"""

import argparse
import math
import statistics
import time

import torch
from sb3_contrib import QRDQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import distrl_torch as drl

TARGET_SCORE, EVAL_EVERY, EPISODES, STEPS = 475, 1024, 10, 100_000
ZOO_SETTINGS = {  # RL Baselines3 Zoo's. It explores for 8,000 of 50,000 steps; here it may run longer.
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 8000 / STEPS,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256], "n_quantiles": 10},
}


class TimeToScore:
    def __init__(self):
        self.resume_time, self.seconds, self.result = time.perf_counter(), 0.0, math.inf

    def should_continue(self, evaluate):
        """Whether the score that `evaluate` returns is below `TARGET_SCORE`. The call is not timed."""
        self.seconds += time.perf_counter() - self.resume_time
        if evaluate() >= TARGET_SCORE:
            self.result = self.seconds
        self.resume_time = time.perf_counter()
        return self.result == math.inf


def time_distrl_torch(seed):
    timer, agent = TimeToScore(), drl.Agent("CartPole-v1", seed=seed)
    for until in range(EVAL_EVERY, STEPS, EVAL_EVERY):
        while agent.steps < until:
            agent.advance_training(until, horizon=STEPS)
        if not timer.should_continue(lambda: agent.evaluate(EPISODES).returns.mean()):
            break
    return timer.result


def time_sb3(seed):
    timer, envs = TimeToScore(), make_vec_env("CartPole-v1", EPISODES, seed=0)
    model = QRDQN("MlpPolicy", "CartPole-v1", seed=seed, **ZOO_SETTINGS)

    class EvaluationCallback(BaseCallback):
        def _on_step(self):
            return bool(self.num_timesteps % EVAL_EVERY) or timer.should_continue(
                lambda: evaluate_policy(model, envs, EPISODES)[0]
            )

    model.learn(STEPS, EvaluationCallback())
    return timer.result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    torch.set_num_threads(1)
    results = [(time_distrl_torch(seed), time_sb3(seed)) for seed in range(parser.parse_args().seeds)]
    for name, times in zip(("distrl_torch", "SB3-contrib"), zip(*results, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.1f} s of", *(f"{seconds:.1f}" for seconds in times))


if __name__ == "__main__":
    main()
