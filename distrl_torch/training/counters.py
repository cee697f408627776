"""The counters of a run, and the returns of its training episodes."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..specs import TimeStep

RECENT_EPISODES = 100
MAX_UNLOGGED_EPISODES = 100_000


class PlainState:
    """A dataclass of plain data. Its field names are keys of the checkpoint format."""

    def state_dict(self: Any) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.state_dict():
            setattr(self, name, state[name])


@dataclass
class TrainingCounters(PlainState):
    steps: int = 0
    updates: int = 0
    target_updates: int = 0
    horizon: int = 0
    """The length of the linear schedules in steps, fixed by the first call of `learn`."""
    pending_steps: float = 0.0
    """Steps since warm-up that no gradient update has consumed. Each update subtracts `update_every`."""
    updates_at_refit: int = 0
    updates_at_log: int = 0
    updates_at_prediction: int = 0
    actor_is_stale: bool = True
    """Whether the critic or the memory has changed since the actor copied them."""
    truncated_episodes: int = 0
    """Episodes that a resume has truncated since the last log row."""


@dataclass
class EpisodeTracker(PlainState):
    """Undiscounted raw returns."""

    running_returns: list[float]
    episode_count: int = 0
    recent_returns: list[float] = field(default_factory=list)
    unlogged_returns: list[float] = field(default_factory=list)

    def observe(self, time_step: TimeStep[np.ndarray], is_exploratory: Any = False) -> None:
        """Episodes that started from a random memory state are counted, but their returns are left out.

        Of a game, it follows the first player's stream.
        """
        count = len(self.running_returns)
        returns, done = time_step.raw_reward[:count] + self.running_returns, time_step.done[:count]
        if (is_finished := done & time_step.valid[:count]).any():
            self.episode_count += int(is_finished.sum())
            finished = returns[is_finished & ~np.ravel(is_exploratory)[:count]].tolist()
            self.recent_returns = (self.recent_returns + finished)[-RECENT_EPISODES:]
            self.unlogged_returns += finished[: MAX_UNLOGGED_EPISODES - len(self.unlogged_returns)]
        self.running_returns = (returns * ~done).tolist()
