"""Single Gymnasium environments, in this process or in workers, as one vector environment."""

from typing import Any

import numpy as np

from ..errors import EnvError
from ..signals import raise_if_stop_requested
from ..specs import TimeStep
from .autoreset import EnvGroup
from .base import HostObservation, VectorEnv, VectorEnvOptions
from .normalization import Statistics
from .worker import WorkerProcess, close_workers
from .wrappers import EnvConstructor


class GymVectorEnv(VectorEnv):
    def __init__(self, make_env: EnvConstructor, options: VectorEnvOptions) -> None:
        group_count = min(options.workers, options.num_envs) or 1
        edges = [options.num_envs * group // group_count for group in range(group_count + 1)]
        self.index_ranges = [range(*edges[group : group + 2]) for group in range(group_count)]
        group_class = WorkerProcess if options.workers else EnvGroup
        self.groups: list[Any] = [group_class(make_env, options, indices) for indices in self.index_ranges]
        self.options, self.valid = options, np.ones(options.num_envs, bool)

    def reset(self) -> HostObservation:
        return stack_observations(self._call("reset"))

    def step_async(self, actions: np.ndarray) -> None:
        self._submit("step", [(action,) for action in actions.tolist()])

    def step_wait(self) -> TimeStep[np.ndarray]:
        current, final, rewards, terminated, done, info_values = zip(*self._collect(), strict=True)
        self.info_values = [value for values in info_values for value in values]
        observation, raw_reward = stack_observations(current), np.array(rewards)
        last = stack_observations(final) if any(done) else observation
        reward = np.sign(raw_reward) if self.options.spec and self.options.spec.clips_rewards else raw_reward
        return TimeStep(
            observation, last, reward, raw_reward, np.array(terminated), np.array(done), self.valid
        )

    def render(self) -> np.ndarray | None:
        return self._call("render")[0]

    def get_action_names(self) -> list[str] | None:
        return self._call("get_action_names")[0]

    def get_snapshot(self) -> Any:
        snapshots = self._call("get_snapshot")
        return snapshots if all(snapshots) else None

    def restore_snapshot(self, snapshot: Any) -> HostObservation | None:
        if not isinstance(snapshot, list):  # that of a tensor environment
            return None
        self._submit("restore_snapshot", [(episode,) for episode in snapshot])
        observations = self._collect()
        return stack_observations(observations) if all(observations) else None

    def get_statistics(self) -> Statistics:
        return self._call("get_statistics")[0]

    def load_statistics(self, statistics: Statistics, freeze: bool) -> None:
        self._call("load_statistics", statistics, freeze)

    def close(self) -> None:
        if self.options.workers:
            close_workers(self.groups)
        else:
            self.groups[0].close()

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        self._submit(method, [arguments] * len(self.valid))
        return self._collect()

    def _submit(self, method: str, arguments: list[tuple[Any, ...]]) -> None:
        for group, indices in zip(self.groups, self.index_ranges, strict=True):
            group.submit(method, arguments[indices.start : indices.stop])

    def _collect(self) -> list[Any]:
        try:
            return [result for group in self.groups for result in group.collect()]
        except EnvError:
            raise_if_stop_requested()  # the same signal has ended a simulator, or a worker that was starting
            raise


def stack_observations(rows: Any) -> HostObservation:
    observation = {name: np.array([row[name] for row in rows]) for name in rows[0] if name != "raw"}
    if not all(array.dtype.kind != "f" or np.isfinite(array).all() for array in observation.values()):
        raise EnvError("The environment returned an observation that contains NaN or infinity.")
    if "raw" in rows[0]:
        observation["raw"] = np.fromiter((row["raw"] for row in rows), object)
    return observation
