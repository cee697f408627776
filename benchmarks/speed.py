"""Steps per second beside the peers, at equal work, on the available device.

All get the same environment, emulator threads, network, float32 precision, batch size, updates per step,
gradient clipping and exploration. Each peer has its own process, since distrl_torch tunes the allocator of
its process. They are timed one at a time in interleaved rounds, after warm-up and any compilation. The floor
is distrl_torch's arithmetic at the machine's peak matrix rate, plus the environments.

    python benchmarks/speed.py [--tasks pong cartpole minatar] [--agents qr_dqn c51 rainbow iqn fqf]
"""

import argparse
import contextlib
import dataclasses
import functools
import gc
import importlib
import math
import statistics
import time

import gymnasium
import numpy as np
import torch
from peers import CAPACITY, DEVICE, EMULATOR_THREADS, EPSILON, WARMUP_STEPS
from torch.utils.flop_counter import FlopCounterMode
from worker import Worker, WorkerError

import distrl_torch as drl
from distrl_torch.capture.function import WARMUP_CALLS
from distrl_torch.envs import VectorEnvOptions

LIBRARY = "distrl_torch"
PRESETS_WITH_PEERS = ("qr_dqn", "c51", "rainbow", "iqn", "fqf")
SMALL_TASKS = {"cartpole", "minatar"}
ROUND_COUNT = 5
IMPORT_FAILURE = "The peer cannot be imported"


@dataclasses.dataclass(frozen=True)
class Workload:
    task: str
    preset: str
    """`none` is the defaults."""
    num_envs: int | None
    """None keeps the preset's value."""
    label: str = LIBRARY
    peer: str | None = None
    """A module of `peers`, or None for distrl_torch."""
    options: tuple = ()
    """(keyword, value) pairs for the agent or the peer."""


def list_workloads(task, preset, num_envs):
    """The preset as it ships, its variants, and its peers."""
    variants = {LIBRARY: (None, {})}
    if preset == "qr_dqn":
        for head in () if task in SMALL_TASKS else ("quantile", "expectile", "moment"):
            variants[f"{LIBRARY}, head={head}"] = None, {"head": head}
        variants |= {"SB3-contrib": ("sb3", {}), "SB3-contrib, fused Adam": ("sb3", {"fused": True})}
    if preset in ("c51", "rainbow"):
        variants |= {"TorchRL": ("torchrl", {}), "TorchRL, compiled": ("torchrl", {"compiled": True})}
    if preset in PRESETS_WITH_PEERS and task not in SMALL_TASKS:
        variants["Tianshou"] = "tianshou", {}
        if preset != "rainbow":  # Tianshou and TorchRL always select the next action with the online network
            variants[f"{LIBRARY}, double Q"] = None, {"target.double": True}
    return [
        Workload(task, preset, num_envs, label, peer, tuple(options.items()))
        for label, (peer, options) in variants.items()
    ]


def build_agent(workload, **overrides):
    """A preset gets the peers' replay capacity and network. The defaults get only a shorter warm-up."""
    task, settings = workload.task, {"warmup_steps": WARMUP_STEPS}
    if task in SMALL_TASKS:
        env = "CartPole-v1" if task == "cartpole" else drl.MinAtar("breakout")
    else:
        env, settings["workers"] = drl.Atari(task), EMULATOR_THREADS
    if workload.num_envs:
        settings["num_envs"] = workload.num_envs
    if workload.preset != "none":
        settings |= {"replay.capacity": CAPACITY, "explore": {"epsilon": EPSILON, "steps": 0}}
        if task in SMALL_TASKS:
            settings["network.hidden"] = 128
        if task == "cartpole":
            settings["encoder"] = drl.MLP(128, layer_norm=False)
    return drl.Agent(env, preset=workload.preset, **settings | dict(workload.options) | overrides)


def warm_up_agent(agent):
    """Train until every captured function has made its eager calls, been captured and been replayed."""
    settings, schedule = agent.settings, agent.trainer.schedule
    call_interval = max(settings.num_envs, math.ceil(schedule.updates_per_call * schedule.update_every))
    first_update_step = max(settings.warmup_steps, settings.n_step * settings.num_envs)
    return agent.learn(
        first_update_step + (WARMUP_CALLS[agent.device.type] + 3) * call_interval, progress=False
    )


def list_captured_graphs(agent):
    """The names of the training loop's functions that are replayed, on CUDA as graphs."""
    trainer = agent.trainer
    functions = {name: getattr(trainer, name) for name in ("publish_replay", "publish_weights")}
    functions |= {"update": trainer.updates.update, "act": trainer.collector.device_step}
    return [name for name, function in functions.items() if getattr(function, "replay", None)]


def measure_rate(function, count, min_seconds=0):
    """Units per second over calls of `function(count)`, which last `min_seconds` or more in total."""
    synchronize = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    synchronize()
    start_time, total = time.perf_counter(), 0
    while not total or time.perf_counter() - start_time < min_seconds:
        function(count)
        synchronize()
        total += count
    return total / (time.perf_counter() - start_time)


def calibrate_count(function, unit, seconds):
    """A multiple of `unit` at which four calls of `function` take slightly more than `seconds`."""
    count = unit
    while count / (rate := measure_rate(function, count)) < seconds / 16:
        count *= 4
    return unit * math.ceil(0.27 * seconds * rate / unit)


class WorkloadTimer:
    """A workload that is built and warmed up in this process."""

    def __init__(self, workload):
        gymnasium.logger.min_level = gymnasium.logger.ERROR
        self.agent, self.num_envs, self.steps_per_call = None, workload.num_envs, None
        if workload.peer:
            try:
                module = importlib.import_module(f"peers.{workload.peer}")
            except Exception as error:
                raise ImportError(f"{IMPORT_FAILURE}: {error!r}") from error
            self.train = module.build_train_function(
                workload.preset, workload.task, self.num_envs, **dict(workload.options)
            )
            self.train(WARMUP_STEPS + 8 * self.num_envs)
        else:
            self.agent = warm_up_agent(build_agent(workload))
            self.train = functools.partial(self.agent.learn, progress=False)
            self.num_envs = self.agent.settings.num_envs

    def measure_speed(self, seconds):
        self.steps_per_call = self.steps_per_call or calibrate_count(self.train, self.num_envs, seconds)
        return measure_rate(self.train, self.steps_per_call, seconds)


get_timer = functools.cache(WorkloadTimer)


def prepare_workload(workload):
    """Build `workload` and warm it up. Returns the settings that determine its work."""
    timer = get_timer(workload)
    if not (agent := timer.agent):
        return {}
    return {
        "num_envs": timer.num_envs,
        "batch_size": agent.settings.batch_size,
        "update_every": agent.settings.update_every,
        "updates_per_call": agent.trainer.schedule.updates_per_call,
        "replay_device": str(agent.trainer.replay.device),
        "captured_graphs": list_captured_graphs(agent),
    }


def measure_workload(workload, seconds):
    return get_timer(workload).measure_speed(seconds)


def release_workloads():
    """Free their emulators and graphs now, so that the garbage collector cannot do it during a capture."""
    get_timer.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()


class SpeedRunner:
    """Runs distrl_torch's workloads in one subprocess, and each peer's in its own.

    No call lasts longer than `timeout` seconds, or past `deadline` on the clock of `time.monotonic`.
    """

    def __init__(self, timeout=math.inf, deadline=math.inf):
        self.timeout, self.deadline = timeout, deadline
        self.worker, self.peer_workers, self.pending, self.results = Worker(), {}, [], {}

    def get_timeout(self):
        return max(min(self.timeout, self.deadline - time.monotonic()), 0)

    def call(self, function, *arguments):
        return self.worker.call(function, *arguments, timeout=self.get_timeout())

    def start_peers(self, workloads):
        """Build and warm up the peers among `workloads`, in parallel and in the background."""
        for workload in workloads:
            if workload.peer and workload not in self.peer_workers:
                self.peer_workers[workload] = Worker()
                self.peer_workers[workload].submit(prepare_workload, workload, timeout=self.get_timeout())
                self.pending.append(workload)

    def wait_for_peers(self):
        """Call it before any timing, so that no warm-up competes with it."""
        while self.pending:
            with self.record_failure(workload := self.pending.pop(0)):
                self.peer_workers[workload].wait_for_result()

    @contextlib.contextmanager
    def record_failure(self, workload):
        """Yields the result of `workload`, in which a `WorkerError` is recorded instead of raised."""
        fields = {name: getattr(workload, name) for name in ("task", "preset", "num_envs", "label", "peer")}
        result = self.results.setdefault(workload, fields | {"status": "ok", "samples": []})
        try:
            yield result
        except WorkerError as error:
            is_skipped = IMPORT_FAILURE in str(error) or time.monotonic() >= self.deadline
            result |= {"status": "skipped" if is_skipped else "failed", "error": str(error)}

    def compare(self, workloads, seconds, round_count, on_result=lambda: None):
        """The results of `workloads`. `speedup` is the median of the first one's speed over each one's."""
        self.start_peers(workloads)
        for workload in workloads:
            with self.record_failure(workload) as result:
                result |= {} if workload.peer else self.call(prepare_workload, workload)
        self.wait_for_peers()
        results = [self.results[workload] for workload in workloads]
        for workload in workloads * round_count:
            with self.record_failure(workload) as result:
                if result["status"] == "ok":
                    worker = self.peer_workers.get(workload, self.worker)
                    speed = worker.call(measure_workload, workload, seconds, timeout=self.get_timeout())
                    result["samples"].append(speed)
                    result["steps_per_second"] = statistics.median(result["samples"])
                    if pairs := list(zip(results[0]["samples"], result["samples"], strict=False)):
                        result["speedup"] = statistics.median(first / other for first, other in pairs)
            on_result()
        for workload in self.peer_workers.keys() & workloads:
            self.peer_workers.pop(workload).close()
        self.release_agents()
        return results

    def release_agents(self):
        with contextlib.suppress(WorkerError):  # the failure ends the process, which also frees them
            if self.worker.process:
                self.call(release_workloads)

    def close(self):
        for worker in (self.worker, *self.peer_workers.values()):
            worker.close()


@functools.cache
def measure_peak_flops():
    """FLOP/s of a large float32 matrix product, by the faster of torch's two backends."""
    size = 1536 if DEVICE == "cpu" else 8192
    matrix = torch.randn(size, size, device=DEVICE)
    pixels, filters = matrix[None, None].permute(0, 3, 1, 2), matrix[..., None, None]
    products = (lambda _: matrix @ matrix, lambda _: torch.conv2d(pixels, filters))
    return max(measure_rate(product, 2 * size**3) for product in products for _ in range(10))


def estimate_floor(workload):
    """Steps per second if only the matrix arithmetic and the environments took time."""
    agent, num_envs = warm_up_agent(build_agent(workload, capture=False)), workload.num_envs
    with FlopCounterMode(display=False) as counter:
        agent.learn(num_envs, progress=False)
    with contextlib.closing(agent.config.env.create_vector_env(VectorEnvOptions(num_envs, seed=0))) as env:

        def step_env(steps):
            for actions in np.random.default_rng(0).integers(2, size=(steps // num_envs, num_envs)):
                env.step_async(actions)
                env.step_wait()

        env.reset()
        arithmetic_seconds = counter.get_total_flops() / num_envs / measure_peak_flops()
        return 1 / (arithmetic_seconds + 1 / measure_rate(step_env, 200 * num_envs))


def print_comparison(task, preset, num_envs, seconds):
    workloads = list_workloads(task, preset, num_envs)
    with contextlib.closing(SpeedRunner()) as runner:
        results = runner.compare(workloads, seconds, ROUND_COUNT)
    for result in results:
        if result["status"] != "ok":
            raise SystemExit(f"{result['label']} failed on {task} with preset={preset}:\n{result['error']}")
        print(
            f"| {task} | {preset} | {result['label']} | {result['steps_per_second']:,.0f} | "
            f"{min(result['samples']):,.0f} to {max(result['samples']):,.0f} | {result['speedup']:.2f}x |"
        )
    print(f"| {task} | {preset} | floor | {estimate_floor(workloads[0]):,.0f} | | |", flush=True)


def add_envs_argument(parser, default):
    """The peers make `num_envs // UPDATE_EVERY` updates per vector step, so it must be a multiple of 4."""
    parser.add_argument(
        "--envs", type=int, default=default, choices=range(4, 257, 4), metavar="4, 8, 12, ..."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=["pong"], help="Atari games, cartpole or minatar")
    parser.add_argument("--agents", nargs="+", default=["qr_dqn"], choices=PRESETS_WITH_PEERS)
    parser.add_argument("--seconds", type=float, default=3, help="the minimum duration of each timing")
    add_envs_argument(parser, default=8)
    arguments = parser.parse_args()
    if SMALL_TASKS & {*arguments.tasks} and arguments.agents != ["qr_dqn"]:
        parser.error("cartpole and minatar have a peer only for qr_dqn")
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    print(f"{device}; torch {torch.__version__}; {measure_peak_flops() / 1e9:,.0f} GFLOP/s\n")
    print("| task | agent | library | steps/s | range | speedup of distrl_torch |\n" + "|---" * 6 + "|")
    for task in arguments.tasks:
        for preset in arguments.agents:
            print_comparison(task, preset, arguments.envs, arguments.seconds)


if __name__ == "__main__":
    main()
