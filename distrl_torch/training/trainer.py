"""The training loop: the learner updates while the environments step and the actor acts."""

import logging
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..capture import DeviceCalls, run_calls
from ..errors import EnvError
from ..replay import ReplayBuffer
from .collector import Collector
from .schedule import Schedule
from .state import TrainState
from .updates import UpdateScheduler

log = logging.getLogger(__name__)


@dataclass
class Trainer:
    """The order of events is fixed, so a seed gives one run however `yield_steps` is split into calls.

    Each step first publishes the replay's new rows and the critic's weights, and then queues its updates. The
    actor waits for the publication alone, so it runs beside those updates, with weights one step old.
    """

    state: TrainState
    updates: UpdateScheduler
    collector: Collector
    replay: ReplayBuffer
    schedule: Schedule
    epsilon: Tensor
    publish_replay: Callable[[], None]
    publish_weights: Callable[[], None]

    def yield_steps(self, until: int, timeout: float = math.inf) -> DeviceCalls[None]:
        """Train up to step `until`, or for about `timeout` seconds."""
        state, deadline = self.state, time.monotonic() + timeout
        try:
            with state.enter_training_mode():
                if not self.collector.is_open:
                    yield self._open_envs
                while state.counters.steps < until:
                    yield from self.yield_step()
                    if time.monotonic() > deadline:
                        break
                self.collector.wait_for_actions()
        except BaseException as error:
            self.collector.close()  # the environments may be in the middle of a step
            if isinstance(error, EnvError):
                raise EnvError(f"At step {state.counters.steps:,}: {error}") from error.__cause__
            raise
        state.require_finite()

    def yield_step(self) -> DeviceCalls[None]:
        self.collector.begin_step()
        yield from self._publish_and_learn()
        time_step = yield from self.collector.finish_step()
        episode_step = reward_step = time_step
        if not (valid := time_step.valid).all():  # next-step autoreset ends an episode without a transition
            episode_step = time_step._replace(valid=valid | time_step.done)
            reward_step = time_step._replace(
                reward=time_step.reward[valid], terminated=time_step.terminated[valid]
            )
        self.state.episodes.observe(episode_step, self.is_exploratory)
        self.state.return_range.observe(reward_step)
        self.state.memory.add_initial_observations(time_step.observation, time_step.done)
        self.state.metric_sums.add_info(self.collector.env.info_values)
        self.state.counters.steps += self.schedule.num_envs
        self.replay.step_count += self.schedule.num_envs

    def get_epsilon(self, steps_ahead: int = 0) -> float:
        if self.replay.step_count + steps_ahead < self.schedule.warmup_steps:
            return 1.0
        return self.schedule.get_epsilon(self.state.counters.steps + steps_ahead, self.state.counters.horizon)

    def pop_metrics(self) -> dict[str, Any]:
        """The metrics since the last call."""
        counters, episodes = self.state.counters, self.state.episodes
        metrics = {
            "updates": counters.updates,
            "episodes": episodes.episode_count,
            "epsilon": self.get_epsilon(),
        }
        if episodes.unlogged_returns:
            metrics["train_return"] = statistics.fmean(episodes.unlogged_returns)
        if counters.truncated_episodes:
            metrics["episodes_truncated_by_resume"] = counters.truncated_episodes
        counters.truncated_episodes, episodes.unlogged_returns = 0, []
        return metrics | self.updates.pop_metrics()

    def _open_envs(self) -> None:
        if not self._restore_envs():
            self._reset_envs()

    def _restore_envs(self) -> bool:
        snapshot = self.collector.env_snapshot
        try:
            return self.collector.restore()
        except BaseException:
            self.collector.close()
            self.collector.env_snapshot = snapshot  # no step was taken, so it is still valid
            raise

    def _reset_envs(self) -> None:
        if self.replay.step_count:
            log.warning("The environments cannot be restored: running episodes end as truncations.")
            self.state.counters.truncated_episodes = self.schedule.num_envs
        self.state.counters.actor_is_stale = True
        run_calls(self._publish(self.get_epsilon()))
        time_step = self.collector.reset(self.state.counters.steps)
        self.state.episodes.observe(time_step)
        self.state.memory.add_initial_observations(time_step.observation, time_step.done)

    def _publish(self, epsilon: float) -> DeviceCalls[None]:
        """The actor is idle here, and its next step starts after this work."""
        yield self.publish_replay
        if self.state.counters.actor_is_stale:
            yield self.publish_weights
            self.state.counters.actor_is_stale = False
        self.epsilon.fill_(epsilon)
        self.collector.stream.wait_for_learner()

    def _publish_and_learn(self) -> DeviceCalls[None]:
        """Queue the updates and the target copy that are due with the step in progress."""
        new_steps = self.schedule.num_envs
        self.is_exploratory = self.collector.decision_arrays.get("is_exploratory", np.False_).copy()
        yield from self._publish(self.get_epsilon(new_steps))
        steps_after_warmup = self.replay.step_count + new_steps - self.schedule.warmup_steps
        self.state.counters.pending_steps += min(max(steps_after_warmup, 0), new_steps)
        yield from self.updates.yield_due_updates(new_steps)
