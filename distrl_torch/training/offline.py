"""The training loop without an environment."""

import math
import time
from dataclasses import dataclass
from typing import Any

from ..capture import DeviceCalls
from .state import TrainState
from .updates import UpdateScheduler


@dataclass
class OfflineTrainer:
    """A step is one gradient update on a dataset."""

    state: TrainState
    updates: UpdateScheduler

    def yield_steps(self, until: int, timeout: float = math.inf) -> DeviceCalls[None]:
        """Train up to step `until`, or for about `timeout` seconds."""
        counters, deadline = self.state.counters, time.monotonic() + timeout
        with self.state.enter_training_mode():
            while counters.steps < until:
                counters.pending_steps += 1
                yield from self.updates.yield_due_updates(1)
                counters.steps += 1
                if time.monotonic() > deadline:
                    break
        self.state.require_finite()

    def pop_metrics(self) -> dict[str, Any]:
        """The metrics since the last call."""
        return {"updates": self.state.counters.updates} | self.updates.pop_metrics()
