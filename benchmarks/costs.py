"""Costs outside the gradient update: acting, risk measures, priorities, checkpoints, sweeps, reports.

python benchmarks/costs.py [act batch callback parts checkpoint sweep report]
"""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
import torch
import yaml

import distrl_torch as drl
from distrl_torch.config.defaults import list_options
from distrl_torch.policies import GreedyPolicy
from distrl_torch.replay import PrioritizedSampler, StreamStorage
from distrl_torch.replay.buffer import STEP_COLUMNS
from distrl_torch.runs.job import Job
from distrl_torch.runs.run import Run
from distrl_torch.signals import DeferredSignals

DISTRL = [sys.executable, "-c", "from distrl_torch.cli import main; main()"]
TIMED_VECTOR_STEPS = 200


def time_call(function, *arguments, **keywords):
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def time_command(*arguments):
    return time_call(subprocess.run, [*DISTRL, *map(str, arguments)], check=True, capture_output=True)


def time_acting(_):
    for head in ("categorical", "quantile", "expectile", "moment"):
        call = functools.partial(drl.Agent("CartPole-v1", head, device="cpu").act, np.zeros(4, np.float32))
        print(f"act, {head}: {1e3 * min(timeit.repeat(call, number=1000, repeat=3)):.0f} us")
    print(f"distrl --help: {time_command('--help'):.2f} s")


def compute_time_ratio(function, baseline, pair_count=15):
    """The ratio of the median CPU times of alternating calls, after one warm-up pair."""
    pairs = [
        [timeit.timeit(call, number=1, timer=time.process_time) for call in (function, baseline)]
        for _ in range(pair_count + 1)
    ]
    seconds, baseline_seconds = np.median(pairs[1:], axis=0)
    return seconds / baseline_seconds


@torch.no_grad()
def time_batch(_):
    agent, observations = drl.Agent("CartPole-v1", device="cpu"), torch.randn(10_000, 4)
    network = functools.partial(agent.critic, {"frames": observations.unsqueeze(1)})
    returns = functools.partial(agent.returns, observations.numpy())
    print(f"returns on 10,000 observations: {compute_time_ratio(returns, network):.2f} of the network's time")
    print(f"with a quantile of each: {compute_time_ratio(lambda: returns().quantile(0.1), network):.2f}")


def time_callback(_):
    first, second = (drl.Agent("CartPole-v1").learn(1000, progress=False) for _ in range(2))
    ratio = compute_time_ratio(
        functools.partial(first.learn, 1000, lambda agent, metrics: None, progress=False),
        functools.partial(second.learn, 1000, progress=False),
    )
    print(f"learn with an empty callback: {ratio:.3f} of the time without")


def time_components(_):
    """Each component's time in one update and one vector step, as a fraction of their total time."""
    agent = drl.Agent("ALE/Boxing-v5", warmup_steps=400, replay={"capacity": 10_000})
    agent.learn(600, progress=False)
    step_seconds = time_call(agent.learn, 8 * TIMED_VECTOR_STEPS, progress=False) / TIMED_VECTOR_STEPS
    print(f"Boxing at the defaults: {8 / step_seconds:.0f} steps/s")

    def measure_fraction(function):
        return statistics.median(timeit.repeat(function, number=1, repeat=200)) / step_seconds

    def select_actions(policy):
        return [policy.select_action(*pair).cpu() for pair in zip(observations, outputs, strict=True)]

    observations = [agent.trainer.replay.sample(count)[1].observation for count in (32, 8)]
    outputs = [agent.critic(observation).detach() for observation in observations]
    for name in sorted({*list_options("risk")} - {"static_cvar"}):
        policy = GreedyPolicy(agent.critic, drl.Agent("CartPole-v1", risk=name).config.risk)
        print(f"risk={name}: {measure_fraction(functools.partial(select_actions, policy)):.1%}")
    storage = StreamStorage(STEP_COLUMNS, 8, 10**6 // 8, agent.device)
    storage.columns["first"].fill_(False)
    sampler = PrioritizedSampler(storage, 0.5, 0.4).to(agent.device)
    sampler.block_sums.copy_(sampler.priorities.uniform_().sum(-1))
    sampler.stop.fill_(storage.length - 2)

    def update_sampler():
        sampler.update_priorities(*sampler.sample(32))
        sampler.set_range(sampler.start + 1, sampler.stop + 1)

    print(f"priorities at a million steps: {measure_fraction(update_sampler):.1%}")


def time_checkpoints(root, capacity=10**6):
    """Fill an Atari replay with noise, and save after each tenth of `capacity`, until after it wraps."""
    job = Job.from_arguments(env="ALE/Pong-v5", run_dir=root, replay={"capacity": capacity})
    run = Run(job.agent_config, job.settings, job.config, job.directory, DeferredSignals())
    run.agent.learn(8, progress=False)
    storage, interval_steps, process = run.trainer.replay.storage, capacity // 10, psutil.Process()
    frames, stream_count = storage.columns["frames"], len(storage.cursor)
    noise = torch.randint_like(frames[:stream_count], 256)
    for interval in range(1, 14):
        for _ in range(interval_steps // stream_count):
            frames.index_copy_(0, storage.to_indices(storage.cursor), noise)
            storage.cursor += 1
        blocked_seconds, background_seconds = time_call(run.save_checkpoint), time_call(run.writer.wait)
        disk_bytes = sum(path.stat().st_size for path in root.rglob("*.pt"))
        print(
            f"{interval * interval_steps:,} steps: training blocked for {blocked_seconds:.1f} s, "
            f"written {background_seconds:.1f} s later; {disk_bytes / 1e9:.2f} GB on disk, "
            f"{process.memory_info().rss / 1e9:.2f} GB resident"
        )
    print(f"The replay's tensors: {sum(column.nbytes for column in storage.columns.values()) / 1e9:.2f} GB")
    run.close()


def time_sweep(root, steps=15_000):
    arguments = [
        "train",
        "-m",
        "hydra/launcher=joblib",
        "head=categorical,quantile,expectile,moment",
        "seed=0,1,2",
        f"steps={steps}",
        "eval.every=0",
    ]
    serial, parallel = (
        time_command(*arguments, f"hydra.launcher.n_jobs={jobs}", f"root={root}/{jobs}") for jobs in (1, 2)
    )
    print(f"12 jobs: {serial:.0f} s with one worker, {parallel:.0f} s with two, {parallel / serial:.0%}")


def time_report(root, game_count=25):
    """Copies of one run's files, relabeled as `game_count` games, 8 agents and 5 seeds."""
    template, rng = (
        drl.train("CartPole-v1", steps=2000, run_dir=root / "template", log={"every": 16}),
        np.random.default_rng(0),
    )
    config, summary = (
        yaml.safe_load((template / "config.yaml").read_text()),
        json.loads((template / "summary.json").read_text()),
    )
    scores = yaml.safe_load((Path(drl.__file__).parent / "report/atari_scores.yaml").read_text())
    for index, (game, agent, seed) in enumerate(np.ndindex(game_count, 8, 5)):
        name, (random, human) = list(scores.items())[game]
        (run_directory := root / f"runs/{index}").mkdir(parents=True)
        env = {"_target_": "distrl_torch.Atari", "game": name, "protocol": "sticky"}
        score = random + (human - random) * rng.lognormal(agent / 8 - 1)
        (run_directory / "config.yaml").write_text(
            yaml.safe_dump(config | {"env": env, "seed": seed, "n_step": agent + 1})
        )
        (run_directory / "summary.json").write_text(
            json.dumps(summary | {"env": name, "protocol": "sticky", "eval_return_mean": score})
        )
        for file in ("metrics.jsonl", "eval.json"):
            (run_directory / file).write_bytes((template / file).read_bytes())
    print(f"A report on {game_count * 8 * 5:,} runs: {time_command('report', root / 'runs'):.1f} s")


BENCHMARKS = {
    "act": time_acting,
    "batch": time_batch,
    "callback": time_callback,
    "parts": time_components,
    "checkpoint": time_checkpoints,
    "sweep": time_sweep,
    "report": time_report,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[name](Path(temporary_directory))
