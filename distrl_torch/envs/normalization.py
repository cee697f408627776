"""The running statistics of Gymnasium's `NormalizeObservation` and `NormalizeReward`, as plain data."""

from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

Statistics = list[dict[str, Any]]
"""An entry for each normalizing wrapper, from the outermost."""


class Normalizers:
    """The wrappers of a single or vector environment that hold a `RunningMeanStd`."""

    def __init__(self, env: Any) -> None:
        self.pairs: list[tuple[Any, RunningMeanStd]] = []
        self.frozen_wrappers: list[Any] = []
        while env is not None:
            self.pairs += [(env, value) for value in vars(env).values() if isinstance(value, RunningMeanStd)]
            env = vars(env).get("env")

    def get_statistics(self) -> Statistics:
        return [
            {
                "moments": {name: _pack(value) for name, value in vars(moments).items()},
                "discounted_reward": np.ravel(vars(wrapper).get("discounted_reward", [])).tolist(),
            }
            for wrapper, moments in self.pairs
        ]

    def load_statistics(self, statistics: Statistics, freeze: bool = False) -> None:
        """With `freeze`, the wrappers update nothing until `unfreeze`."""
        for (wrapper, moments), entry in zip(self.pairs, statistics, strict=False):
            for name, (value, dtype) in entry["moments"].items():
                setattr(moments, name, np.array(value, dtype) if dtype else value)
            if entry["discounted_reward"] and hasattr(wrapper, "discounted_reward"):
                wrapper.discounted_reward = np.array(entry["discounted_reward"])
            if freeze and getattr(wrapper, "update_running_mean", False):
                wrapper.update_running_mean = False
                self.frozen_wrappers.append(wrapper)

    def unfreeze(self) -> None:
        while self.frozen_wrappers:
            self.frozen_wrappers.pop().update_running_mean = True


def _pack(value: Any) -> list[Any]:
    return [value.tolist(), str(value.dtype)] if hasattr(value, "dtype") else [value, None]
