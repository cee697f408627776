"""The agent: the public interface to the objects that `factory` builds."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from .. import checkpoint, factory
from ..analysis.calibration import Calibration, compute_calibration
from ..capture import DeviceCalls, run_calls
from ..config.agent_config import AgentConfig
from ..config.environment import read_env_defaults
from ..config.resolver import resolve_config
from ..config.restore import build_online_config
from ..config.schema import Interval, RunSettings, Steps, validate
from ..datasets import Dataset
from ..distributions import Distribution
from ..envs.global_rng import GlobalRngState
from ..errors import require
from ..games.vector import Opponent
from ..hardware import find_device
from ..networks import Critic
from ..progress import POLL_SECONDS, ProgressBar
from ..replay import ReplayBuffer
from ..resources import choose_replay_device, fit_replay
from ..risk import Risk, StaticCVaR
from ..seeds import derive_seed
from ..signals import DeferredSignals
from ..sketches import Sketch
from ..training.collector import Collector
from ..training.env_statistics import EnvStatistics
from ..training.evaluation import Evaluation
from ..training.inference import InferencePolicy
from ..training.offline import OfflineTrainer
from ..training.schedule import MIN_HORIZON
from ..training.trainer import Trainer
from .callbacks import Callback, apply_callback, require_callback
from .datasets import load_dataset
from .episodes import EpisodeRunner

PREDICTION_UPDATE_RATIO = 0.25
"""The predictor's updates for each of the critic's, which bounds their cost however often they are due."""


def reject_run_settings(settings: dict[str, Any]) -> None:
    for key in settings:
        require(
            key.split(".")[0] not in (*RunSettings.model_fields, "num_seeds"),
            f"'{key}' is a setting of a run: pass it to drl.train, or call agent.learn(steps, log_every=).",
        )


class Agent:
    """Learns the distribution of returns, and acts by a risk measure.

    Args:
        env: A Gymnasium id, a single or vector environment, a function that makes one (also of
            PettingZoo), `Gym`, `Atari`, `OpenSpiel` or `Hanabi`.
            With a `Dataset` it learns offline. To give both, pass `dataset=`.
        head: A sketch, such as `Quantiles()`, or its name in `conf/head/`.
        risk: A risk measure, such as `CVaR(0.25)`. The default is the mean.
        encoder: An `nn.Module`, or a factory such as `MLP(256)`. The default depends on the observations.
        policy: A fixed policy to evaluate, in place of control: a table of probabilities `[S, A]`, or a
            function from an observation to an action or to probabilities.
        preset: A paper's settings, from `conf/preset/`.
        **settings: Keys of `conf/config.yaml`, such as `gamma=0.9` or `replay={"capacity": 10**5}`.
    """

    def __init__(
        self,
        env: Any,
        head: Sketch | str | None = None,
        *,
        risk: Risk | str | None = None,
        encoder: Any = None,
        policy: Any = None,
        preset: str | None = None,
        **settings: Any,
    ) -> None:
        reject_run_settings(settings)
        components = {"env": env, "head": head, "risk": risk, "encoder": encoder, "policy": policy}
        self._initialize(fit_replay(resolve_config(components | settings, preset, loader=load_dataset)[0]))

    @classmethod
    def from_config(cls, config: AgentConfig) -> Agent:
        agent = cls.__new__(cls)
        agent._initialize(config)
        return agent

    def _initialize(self, config: AgentConfig) -> None:
        self.config, self.settings, self.device = config, config.settings, find_device(config.settings.device)
        self.state = factory.build_state(config, self.device)
        self.critic = self.state.acting_critic
        self.policy = factory.build_policy(config, self.critic)
        seed = derive_seed(self.settings.seed, "act")
        self._inference = InferencePolicy(
            self.policy, self.state.memory, self.state.context, config.spec, self.device, seed
        )
        self._fit_predictor = factory.build_predictor_fitter(config, self.state)
        self.read_stored_replay: Callable[[], ReplayBuffer] | None = None
        self._global_rng = GlobalRngState(derive_seed(self.settings.seed, "global"))
        self._env_statistics = EnvStatistics()
        self._episodes = EpisodeRunner(config, self.state, self._env_statistics)
        self.history: list[dict[str, Any]] = []
        """The rows that `learn` has logged."""

    @property
    def steps(self) -> int:
        return self.state.counters.steps

    @functools.cached_property
    def trainer(self) -> Trainer | OfflineTrainer:
        """Built on first use, so that an agent that only acts allocates no replay."""
        trainer = factory.build_trainer(
            self.config, self.state, choose_replay_device(self.config, self.device)
        )
        if self.state.collector:
            self._env_statistics.attach_to(self.state.collector, freeze=False)
        return trainer

    @functools.cached_property
    def _default_log_every(self) -> int:
        return read_env_defaults(self.config.env, self.config.spec, is_offline=self.config.is_offline)["log"][
            "every"
        ]

    @property
    def predictor(self) -> Critic:
        """The network that predicts the returns of `policy`. It is fitted on first use after training."""
        self.update_predictor()
        return self.state.predictor or self.critic

    def update_predictor(self, update_ratio: float = PREDICTION_UPDATE_RATIO) -> None:
        if not (self._fit_predictor and self._fit_predictor.is_due):
            return
        self.state.require_finite()
        if replay := self.state.replay or (self.read_stored_replay and self.read_stored_replay()):
            self._fit_predictor(replay, update_ratio)

    def learn(
        self,
        steps: int,
        callback: Callback | None = None,
        *,
        log_every: int | None = None,
        progress: bool = True,
    ) -> Agent:
        """Train further, and return this agent.

        Args:
            steps: The number of environment steps to take, summed over the environments.
                Offline, the number of gradient updates.
            callback: Called as `callback(agent, metrics)` with each row of the log. Keys that it adds to
                `metrics` are logged, and returning `False` stops training.
            log_every: The steps between rows, by default those of a run. With this or a `callback`, rows
                are appended to `history`, and the last step also gives one.
            progress: Whether to show a progress bar on a terminal or in a notebook.
        """
        require_callback(callback)
        until = self.steps + validate(Steps, steps, "steps")
        if log_every is not None:
            log_every = validate(Interval, log_every, "log_every")
        elif callback:
            log_every = self._default_log_every
        with ProgressBar(self.config.env.name, self.steps, until, progress) as bar:
            while self.steps < until:
                row_step = min((self.steps // log_every + 1) * log_every, until) if log_every else until
                with DeferredSignals():  # Ctrl-C in a notebook must not interrupt a write to the replay
                    self.advance_training(row_step, horizon=until)
                bar.update(self.steps, self.state.episodes.recent_returns)
                if log_every and self.steps >= row_step:
                    self.history.append({"step": self.steps, **self.trainer.pop_metrics()})
                    if apply_callback(callback, self, self.history[-1]):
                        break
        if self.config.env.max_instances:  # the user may step it before the next call
            self.close()
        return self

    def advance_training(self, until: int, horizon: int) -> None:
        """Train for `POLL_SECONDS` or up to step `until`, in a run of `horizon` steps."""
        with self.state.rng.activate(), self._global_rng.activate(), torch.enable_grad():
            run_calls(self.yield_training(until, horizon, POLL_SECONDS))

    def yield_training(self, until: int, horizon: int, timeout: float = math.inf) -> DeviceCalls[None]:
        self.state.counters.horizon = self.state.counters.horizon or max(horizon, MIN_HORIZON)
        yield from self.trainer.yield_steps(until, timeout)
        if self.state.collector:
            self._env_statistics.read_from(self.state.collector)

    def returns(self, obs: Any, action: Any = None) -> Distribution:
        """The predicted distribution of the discounted return after `action`: one, or `[B]` for a batch.

        Args:
            obs: An observation, or a batch of `B`: as a Gymnasium vector environment returns it, or a list.
            action: An action for each observation. For a Box, the default is the policy's own. For discrete
                actions it is all of them, which gives `[A]`, or `[B, A]`.
        """
        return self._inference.predict_distribution(self.predictor, obs, action)

    def act(self, obs: Any, mask: Any = None, reward: Any = None) -> Any:
        """The policy's action, or for a batch `B` actions, as a Gymnasium vector environment takes them.

        Args:
            obs: An observation or a batch, as for `returns`.
            mask: The allowed actions of each observation. The default is `obs["action_mask"]`, or all.
            reward: The previous step's reward in each episode. Only `StaticCVaR` reads it.
        """
        return self._inference.select_action(obs, mask, reward)

    def reset(self, done: Any = None) -> None:
        """Start new episodes for `act`.

        Args:
            done: For a batch, whether each row's next observation starts an episode. By default all do.
        """
        self._inference.reset(done)

    def evaluate(
        self,
        episodes: int = 100,
        seed: int = 0,
        env: Any = None,
        *,
        opponent: Opponent | None = None,
        poll: Callable[[], None] = lambda: None,
        is_predicted: bool = True,
    ) -> Evaluation:
        """Run whole episodes without learning, at `eval.epsilon`.

        Args:
            episodes: The number of episodes.
            seed: Fixes the episodes.
            env: Another environment with the same spaces, in any form that `Agent` takes.
            opponent: In a turn-based game, a function of an observation and its mask that plays all other
                seats. By default, copies of this agent do.
            poll: Called at every step. It may raise to stop.
            is_predicted: Whether to fit the predictor first. Without it, only the scores are reliable.
        """
        return self._episodes.evaluate(
            self.predictor if is_predicted else self.critic, episodes, seed, env, opponent, poll
        )

    def collect_dataset(self, episodes: int, epsilon: float = 0.1, seed: int = 0) -> Dataset:
        """Log whole episodes of this agent's policy, without learning.

        Args:
            episodes: The number of episodes.
            epsilon: The probability of a uniformly random action at each step.
            seed: Fixes the episodes.
        """
        return self._episodes.collect_dataset(episodes, epsilon, seed)

    def with_env(self, env: Any, **settings: Any) -> Agent:
        """A new agent with this offline one's weights, which learns in `env` and from the dataset.

        Args:
            env: An environment with the dataset's spaces, in any form that `Agent` takes.
            **settings: Replace the online defaults. They must leave the networks' shapes unchanged.
        """
        other = Agent.from_config(fit_replay(build_online_config(self.config, env, settings)))
        other.state.copy_weights(self.state)
        return other

    def open_collector(
        self, num_envs: int, seed: int, render: bool = False
    ) -> AbstractContextManager[Collector]:
        return self._episodes.open_collector(num_envs, seed, render)

    def calibrate(self, episodes: int = 1000, seed: int = 0) -> Calibration:
        """Compare the distributions predicted at the start of episodes with the realized returns.

        Args:
            episodes: The number of episodes.
            seed: Fixes the episodes.
        """
        require(
            self.config.predicts_returns,
            "This agent predicts no distribution of returns (the mean head, or Munchausen targets).",
        )
        return compute_calibration(self.evaluate(episodes, seed), seed)

    def with_risk(self, risk: Risk) -> Agent:
        """A copy that acts by another risk measure, or at another level, without retraining.

        Args:
            risk: The new measure. It is a `StaticCVaR` if and only if this agent's is.
        """
        require(
            isinstance(risk, StaticCVaR) == isinstance(self.config.risk, StaticCVaR),
            "StaticCVaR and the per-step risk measures use different networks: train one of each.",
        )
        require(
            self.settings.algorithm != "actor_critic" or isinstance(risk, StaticCVaR),
            "An actor is trained for one per-step risk measure. Train it further with "
            "drl.load(path, risk=...).learn(steps), or use algorithm=cem or risk=static_cvar.",
        )
        other = Agent.from_config(dataclasses.replace(self.config, risk=risk))
        self.update_predictor()
        other.load_state_dict(self.state_dict())
        other.state.optimize_initial_state(other.policy)
        return other

    def state_dict(self, include_replay: bool = False) -> dict[str, Any]:
        """A copy in host memory, which later training does not change."""
        statistics = {"env_statistics": self._env_statistics.values} if self._env_statistics.values else {}
        return checkpoint.copy_to_host(self.state.state_dict(include_replay) | statistics)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state.load_state_dict(state)
        self._env_statistics.values = state.get("env_statistics", [])

    def to_checkpoint(self, include_replay: bool = False) -> dict[str, Any]:
        return self.config.to_checkpoint() | {"state": self.state_dict(include_replay)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, without the replay.

        Args:
            path: The file, which is replaced atomically.
        """
        path = Path(path).expanduser()
        require(not path.is_dir(), f"{path} is a directory: give a file name, such as {path / 'agent.pt'}.")
        self.update_predictor()
        checkpoint.write_file(path, self.to_checkpoint())

    def close(self) -> None:
        """End the training environments' threads and processes. `learn` would start them again."""
        if self.state.collector:
            self.state.collector.close(keep_episodes=True)
