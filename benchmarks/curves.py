"""Compare Atari runs' training returns with Dopamine's best agent over the second million frames.

python benchmarks/curves.py runs/pong runs/qbert --figure docs/figures/curves.png
"""

import argparse
import collections
from pathlib import Path

import numpy as np

from distrl_torch.analysis.plots import figure
from distrl_torch.report.published import find_published_curves
from distrl_torch.runs.directory import RunDirectory
from distrl_torch.runs.metrics import read_metrics

WINDOW_EPISODES = 40


def read_totals(directory):
    """At each row of the log: millions of frames, the episode count, and the sum of their returns."""
    rows = [row for row in read_metrics(directory.metrics_path) if "train_return" in row]
    episodes = np.array([0] + [row["episodes"] for row in rows])
    returns = np.cumsum([0, *(np.diff(episodes) * [row["train_return"] for row in rows])])
    return np.array([0] + [row["frames"] / 1e6 for row in rows]), episodes, returns


def find_baseline(game):
    """The curves of Dopamine's agent with the highest return over the second million frames of `game`."""
    published = find_published_curves("sticky", "train_return", {"c51", "iqn", "qr_dqn"})
    if game not in published[0].returns:
        raise SystemExit(f"{game} has no published curves. These games do: {', '.join(published[0].returns)}")
    return max(published, key=lambda curves: curves.returns[game][1])


def plot_run(axes, directory, baseline_return):
    """Plot the moving mean of `WINDOW_EPISODES` returns, and print the run's row of the table."""
    config, (frames, episodes, returns) = directory.read_config(), read_totals(directory)
    window_starts = (episodes.searchsorted(episodes[1:] - WINDOW_EPISODES, side="right") - 1).clip(0)
    curve = (returns[1:] - returns[window_starts]) / (episodes[1:] - episodes[window_starts])
    axes.plot(frames[1:], curve, label=f"distrl_torch, seed {config['seed']}")
    edges = frames.searchsorted(np.arange(int(frames[-1]) + 1), side="right") - 1
    means = ", ".join(f"{mean:.1f}" for mean in np.diff(returns[edges]) / np.diff(episodes[edges]))
    reached = next((f"{count:.2f}M" for count in frames[1:][curve >= baseline_return]), "never")
    print(f"| {config['env']['game']} | {config['seed']} | {means} | {baseline_return} | {reached} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--figure", type=Path, default=Path("curves.png"))
    arguments = parser.parse_args()
    runs = collections.defaultdict(list)
    for directory in map(RunDirectory, arguments.runs):
        runs[directory.read_config()["env"]["game"]].append(directory)
    canvas, grid = figure(len(runs), width=2.9)
    print("| game | seed | mean of each million frames | Dopamine's best | reached at |\n|" + "---|" * 5)
    for axes, (game, directories) in zip(grid, runs.items(), strict=True):
        baseline = find_baseline(game)
        for directory in directories:
            plot_run(axes, directory, baseline.returns[game][1])
        shown = baseline.frames <= max(axes.get_xlim()[1] * 1e6, baseline.frames[1])
        returns = np.array(baseline.returns[game])[shown]
        axes.plot(baseline.frames[shown] / 1e6, returns, "o--", color="gray", label=baseline.name)
        axes.set(title=game, xlabel="millions of frames", ylabel="training return")
        axes.legend(frameon=False, fontsize="x-small", loc="upper left")
    canvas.savefig(arguments.figure)


if __name__ == "__main__":
    main()
