"""Static CVaR on the hedging task, beside the delta-band hedge on the same episodes.

python benchmarks/hedging.py [--continuous] [--alphas 0.1 0.5] [--steps 300000] [--seed 0]
"""

import argparse
import time

import yaml
from control import check_agent

import distrl_torch as drl
from distrl_torch.tasks.hedging import DeltaBandHedge

EPISODES = 4000


def measure_cvar(agent, alpha):
    return float(drl.CVaR(alpha)(drl.Atoms.of(agent.evaluate(EPISODES, is_predicted=False).returns)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--continuous", action="store_true")
    parser.add_argument("--alphas", type=float, nargs="+", default=[0.1, 0.5])
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    overrides = {key: yaml.safe_load(value) for key, value in (item.split("=") for item in arguments.set)}
    env = f"distrl/Hedging{'Continuous' * arguments.continuous}-v0"
    baseline = drl.Agent(env, policy=DeltaBandHedge(is_continuous=arguments.continuous), gamma=1)
    print("| alpha | static_cvar | delta band | seconds | errors: start, mid-episode |\n|" + "---|" * 5)
    for alpha in arguments.alphas:
        start_time = time.process_time()
        agent = drl.Agent(env, risk=drl.StaticCVaR(alpha), gamma=1, seed=arguments.seed, **overrides)
        agent.learn(arguments.steps, progress=False)
        seconds, errors = time.process_time() - start_time, check_agent(agent, 1504)[1].round(2).tolist()
        ours, theirs = measure_cvar(agent, alpha), measure_cvar(baseline, alpha)
        print(f"| {alpha} | {ours:.0f} | {theirs:.0f} | {seconds:.0f} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
