"""Whether training is good whenever it is stopped, and however it is split into calls.

python benchmarks/stability.py [--seeds 5]
"""

import argparse

import numpy as np
import torch

import distrl_torch as drl


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    scores = []
    for seed in range(parser.parse_args().seeds):
        agent = drl.Agent("CartPole-v1", seed=seed).learn(50_000, progress=False)
        evaluations = (agent.learn(10_000, progress=False).evaluate(20, is_predicted=False) for _ in range(5))
        scores.append([round(evaluation.returns.mean()) for evaluation in evaluations])
        print(f"CartPole, seed {seed}, at 60,000 to 100,000 steps: {scores[-1]}", flush=True)
    print(f"{np.mean(np.array(scores) >= 475):.0%} of them reach 475.")

    whole, split = drl.Agent("LunarLander-v3").learn(60_000, progress=False), drl.Agent("LunarLander-v3")
    for _ in range(12):
        split.learn(5_000, progress=False)
    pairs = zip(whole.critic.parameters(), split.critic.parameters(), strict=True)
    print(
        "LunarLander, 12 calls and one call give the same weights:", all(torch.equal(*pair) for pair in pairs)
    )


if __name__ == "__main__":
    main()
