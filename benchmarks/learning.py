"""Evaluation scores at default settings, for heads and seeds.

python benchmarks/learning.py CartPole-v1                 # four heads, five seeds
python benchmarks/learning.py minatar:breakout --seeds 2 --episodes 1000 --errors
python benchmarks/learning.py Taxi-v4 --heads quantile --seeds 1 --episodes 1000
"""

import argparse
import time

import torch
from calibration import compute_errors, compute_statistics

import distrl_torch as drl
from distrl_torch.config.resolver import resolve_config


def format_score(evaluation, with_errors):
    """The score, and the errors of the pooled initial predictions against the realized returns."""
    score = f"{evaluation.returns.mean():.4g}"
    if not with_errors:
        return score
    atoms, realized = evaluation.predicted.atoms(), torch.from_numpy(evaluation.realized)
    values, probs = torch.broadcast_tensors(atoms.values, atoms.probs / len(realized))
    errors = compute_errors(
        drl.Atoms(values.flatten(), probs.flatten()), compute_statistics(drl.Atoms.of(realized))
    )
    return "{} ({:+.2f}, {:+.0%}, {:+.2f})".format(score, *errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("envs", nargs="+", help="Gymnasium ids, or minatar:GAME")
    parser.add_argument("--heads", nargs="+", default=["categorical", "quantile", "expectile", "moment"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="default: the family's")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--errors", action="store_true", help="of the predicted mean, s.d. and CVaR(0.1)")
    arguments = parser.parse_args()
    print("| task | head | steps | score of each seed | seconds per run |\n|---|---|---|---|---|")
    for name in arguments.envs:
        env = drl.MinAtar(name.removeprefix("minatar:")) if name.startswith("minatar:") else name
        steps = arguments.steps or resolve_config({"env": env}, None)[1].steps
        for head in arguments.heads:
            start_time = time.perf_counter()
            agents = (drl.Agent(env, head, seed=seed).learn(steps) for seed in range(arguments.seeds))
            scores = ", ".join(
                format_score(agent.evaluate(arguments.episodes), arguments.errors) for agent in agents
            )
            print(
                f"| {name} | {head} | {steps:,} | {scores} | "
                f"{(time.perf_counter() - start_time) / arguments.seeds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
