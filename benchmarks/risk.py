"""The fraction of the gap between the risk-neutral policy's CVaR and the optimum that a deep agent closes.

Every figure is the CVaR of the discounted return. Agents train at default settings.

    python benchmarks/risk.py [--tasks cliff inventory betting] [--risks static_cvar cvar] [--seeds 5]
"""

import argparse
import statistics

import torch

import distrl_torch as drl
from distrl_torch import tabular
from distrl_torch.tasks import finite

LEVELS = {"cliff": 0.1, "inventory": 0.1, "betting": 0.25}
RISKS = {"static_cvar": drl.StaticCVaR, "cvar": drl.CVaR}
EPISODES, TRAINING_STEPS = 200_000, 100_000


def estimate_cvar(agent, alpha):
    return float(drl.CVaR(alpha)(drl.Atoms.of(agent.evaluate(EPISODES, is_predicted=False).discounted)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=list(LEVELS))
    parser.add_argument("--risks", nargs="+", default=list(RISKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--head")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| task | alpha | neutral | optimum | risk | median | gap closed | each seed |\n|" + "---|" * 8)
    for task in arguments.tasks:
        mdp, alpha = finite.TASKS[task](), LEVELS[task]
        neutral_returns = tabular.monte_carlo(mdp, tabular.control(mdp, drl.Moments(1)).policy, 5 * EPISODES)
        neutral, optimum = (
            float(drl.CVaR(alpha)(drl.Atoms.of(neutral_returns))),
            tabular.static_cvar(mdp, alpha, points=4001).cvar,
        )
        for risk in arguments.risks:
            agents = (
                drl.Agent(
                    f"distrl/{task.title()}-v0",
                    arguments.head,
                    risk=RISKS[risk](alpha),
                    seed=seed,
                    device="cpu",
                )
                for seed in range(arguments.seeds)
            )
            cvars = [estimate_cvar(agent.learn(TRAINING_STEPS), alpha) for agent in agents]
            median, per_seed = statistics.median(cvars), ", ".join(f"{cvar:.2f}" for cvar in cvars)
            gap_fraction = (median - neutral) / (optimum - neutral)
            print(
                f"| {task} | {alpha} | {neutral:.2f} | {optimum:.2f} | "
                f"{risk} | {median:.2f} | {gap_fraction:.0%} | {per_seed} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
