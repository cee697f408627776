"""Count and time the operations in one update. A CUDA graph replays them one by one; views cost it nothing.

python benchmarks/operations.py CartPole-v1 --agents head=quantile head=moment
python benchmarks/operations.py ALE/Pong-v5 --agents preset=qr_dqn --top 20
"""

import argparse
import collections
import statistics
import time

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import distrl_torch as drl

REPEATS = 15


class OperationTimer(TorchDispatchMode):
    """Unlike torch's profiler, it allocates nothing that would slow the operations."""

    def __init__(self):
        super().__init__()
        self.seconds = collections.defaultdict(list)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        start_time = time.perf_counter()
        result = func(*args, **(kwargs or {}))
        elapsed = time.perf_counter() - start_time
        if not func.is_view and func is not torch.ops.aten._unsafe_view.default:
            shapes = " ".join("x".join(map(str, arg.shape)) for arg in args[:3] if torch.is_tensor(arg))
            self.seconds[f"{func.overloadpacket.__name__} {shapes}"].append(elapsed)
        return result


def measure_operations(env, name):
    """For each operation and shape, its calls and its milliseconds in one update."""
    settings = dict([name.split("=")])
    agent = drl.Agent(env, **settings, device="cpu", warmup_steps=400, replay={"capacity": 10_000})
    agent.learn(448, progress=False)
    for critic in (agent.state.critic, agent.state.target_critic):
        critic.train()
    with agent.state.rng.activate(), OperationTimer() as timer:
        for _ in range(REPEATS):
            agent.trainer.updates.update.function()
    updates = REPEATS * agent.trainer.schedule.updates_per_call
    return {
        operation: (len(times) / updates, 1e3 * statistics.median(times) * len(times) / updates)
        for operation, times in timer.seconds.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("env")
    parser.add_argument("--agents", nargs="+", default=["head=quantile"], metavar="KEY=NAME")
    parser.add_argument("--top", type=int, default=0, help="the number of slowest operations to list")
    arguments = parser.parse_args()
    for name in arguments.agents:
        costs = measure_operations(arguments.env, name)
        calls, total = map(sum, zip(*costs.values(), strict=True))
        print(f"{name}: {calls:.0f} operations, {total:.2f} ms")
        for operation, (count, elapsed) in sorted(costs.items(), key=lambda row: -row[1][1])[: arguments.top]:
            print(f"  {elapsed:6.2f} ms {count:3g} x {operation}")


if __name__ == "__main__":
    main()
