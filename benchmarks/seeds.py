"""Seeds in one process against one after another, and the speed of evaluation on tensor environments.

Both ways are whole runs of `drl.train`, with their evaluations and checkpoints. Use an idle machine.

    python benchmarks/seeds.py sweep [--env distrl/Inventory-v0] [--risk mean] [--seeds 16] [--steps 100000]
    python benchmarks/seeds.py evaluation [--risk mean]
"""

import argparse
import statistics
import tempfile
import time

import scipy.stats

import distrl_torch as drl


def score_run(path):
    """The run's own objective, over 20,000 episodes."""
    agent = drl.load(path)
    return float(agent.config.risk(drl.Atoms.of(agent.evaluate(20_000).discounted)))


def compare_sweeps(arguments):
    settings = {"env": arguments.env, "risk": arguments.risk, "steps": arguments.steps}
    # Equal seeds would give nearly equal runs, so the two samples have different ones.
    sweeps = {
        "together": lambda root: drl.train(**settings, num_seeds=arguments.seeds, root=root),
        "in turn": lambda root: [
            drl.train(**settings, seed=arguments.seeds + index, root=root)
            for index in range(arguments.single_seeds or arguments.seeds)
        ],
    }
    seconds, scores = {}, {}
    for name, train in sweeps.items():
        with tempfile.TemporaryDirectory() as root:
            start_time = time.perf_counter()
            paths = train(root)
            seconds[name] = (time.perf_counter() - start_time) / len(paths)
            scores[name] = [*map(score_run, paths)]
        mean, std = statistics.fmean(scores[name]), statistics.stdev(scores[name])
        print(f"{name}: {seconds[name]:.1f} s a seed; scores {mean:.3f}, s.d. {std:.3f}", flush=True)
    p_value = scipy.stats.ks_2samp(*scores.values()).pvalue
    print(f"{seconds['in turn'] / seconds['together']:.2f}x; Kolmogorov-Smirnov p = {p_value:.2f}")


def time_evaluations(arguments):
    for task in ("Inventory", "Betting", "Cliff", "AmericanPut", "Trading", "Hedging"):
        agent = drl.Agent(f"distrl/{task}-v0", risk=arguments.risk).learn(20_000)
        agent.update_predictor()
        start_time = time.perf_counter()
        lengths = agent.evaluate(100_000).lengths
        print(f"{task}: {time.perf_counter() - start_time:.1f} s ({lengths.mean():.0f} steps)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["sweep", "evaluation"])
    parser.add_argument("--env", default="distrl/Inventory-v0")
    parser.add_argument("--risk", default="mean")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--single-seeds", type=int, help="the number of runs in turn, if fewer than --seeds")
    arguments = parser.parse_args()
    {"sweep": compare_sweeps, "evaluation": time_evaluations}[arguments.benchmark](arguments)


if __name__ == "__main__":
    main()
