"""Run an agent's policy without learning, within the limits on its environment's instances."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

from .. import factory
from ..config.agent_config import AgentConfig
from ..config.environment import build_env, read_env_defaults, read_env_spec
from ..config.resolver import require_same_spaces
from ..config.schema import Fraction, Interval, validate
from ..datasets import Dataset
from ..envs import EnvFactory, VectorEnvOptions
from ..envs.global_rng import GlobalRngState
from ..errors import require
from ..games import GameFactory
from ..games.vector import Opponent
from ..networks import Critic
from ..seeds import derive_seed
from ..training.collector import Collector
from ..training.env_statistics import EnvStatistics
from ..training.evaluation import EpisodeTooLongError, Evaluation, Evaluator
from ..training.rng import RngState
from ..training.state import TrainState
from .datasets import collect_episodes

log = logging.getLogger(__name__)

MAX_EVALUATION_ENVS = 16
MAX_BATCHED_ENVS, MAX_BATCHED_IMAGE_ENVS = 2048, 256
MAX_STEPS_EXTENSION = 10
"""An environment that ends its own episodes may run this many times the default `eval.max_steps`."""


class EpisodeRunner:
    def __init__(self, config: AgentConfig, state: TrainState, env_statistics: EnvStatistics) -> None:
        self.config, self.settings, self.state = config, config.settings, state
        self.env_statistics, self._is_env_endless = env_statistics, False

    def evaluate(
        self,
        predictor: Critic,
        episodes: int,
        seed: int,
        env: Any,
        opponent: Opponent | None,
        poll: Callable[[], None],
    ) -> Evaluation:
        policy = factory.build_policy(self.config, self.state.acting_critic)
        episodes = validate(Interval, episodes, "episodes")
        is_own_env = env is None
        env = self.config.env if is_own_env else self._build_other_env(env)
        num_envs, is_built_in = self._count_envs(env, episodes), env.is_built_in
        if opponent:
            require(isinstance(env, GameFactory), "`opponent` applies only to a turn-based game.")
            env = env.with_opponent(opponent)

        def run_episodes(max_steps: float, max_length: float = math.inf) -> Evaluation:
            with self.open_collector(num_envs, seed, env=env, max_steps=max_steps) as collector:
                evaluator = Evaluator(
                    collector, predictor, policy, self.settings.gamma, episodes, self.config.spec.player_count
                )
                return evaluator.run(env.protocol_name, poll, max_length)

        max_steps = self.settings.eval.max_steps
        is_default = max_steps == read_env_defaults(env, self.config.spec)["eval"]["max_steps"]
        if is_default and not is_built_in and not (is_own_env and self._is_env_endless):
            with contextlib.suppress(EpisodeTooLongError):
                return run_episodes(math.inf, MAX_STEPS_EXTENSION * max_steps)
            self._is_env_endless |= is_own_env
        evaluation = dataclasses.replace(run_episodes(max_steps), max_steps=max_steps)
        if evaluation.cut_count:
            log.warning("%r. Raise eval.max_steps to score whole episodes.", evaluation)
        return evaluation

    def collect_dataset(self, episodes: int, epsilon: float, seed: int) -> Dataset:
        require(self.config.spec.player_count == 1, "collect_dataset does not support turn-based games.")
        episodes, epsilon = validate(Interval, episodes, "episodes"), validate(Fraction, epsilon, "epsilon")
        with self.open_collector(
            self._count_envs(self.config.env, episodes), seed, epsilon=epsilon
        ) as collector:
            return collect_episodes(collector, self.config.spec, episodes)

    @contextlib.contextmanager
    def open_collector(
        self,
        num_envs: int,
        seed: int,
        render: bool = False,
        *,
        env: EnvFactory | None = None,
        max_steps: float | None = None,
        epsilon: float | None = None,
    ) -> Iterator[Collector]:
        """A collector with the evaluation settings, which leaves the weights and the replay unchanged."""
        settings, seed = self.settings, derive_seed(seed, "evaluate")
        config = dataclasses.replace(self.config, env=env or self.config.env)
        max_steps, epsilon = (
            max_steps or settings.eval.max_steps,
            settings.eval.epsilon if epsilon is None else epsilon,
        )
        options = VectorEnvOptions(
            num_envs,
            seed,
            settings.workers,
            None if max_steps == math.inf else int(max_steps),
            render,
            bool(config.policy),
            config.spec,
        )
        self._release_limited_envs()
        with (
            RngState(seed, self.state.rng.device, settings.threads).activate(),
            GlobalRngState(seed).activate(),
        ):
            collector = factory.build_evaluation_collector(config, self.state, options, epsilon)
            self.env_statistics.attach_to(collector, freeze=True)
            with contextlib.closing(collector):
                yield collector

    def _count_envs(self, env: EnvFactory, episodes: int) -> int:
        if env.is_batched:
            is_image = self.config.spec.observation.is_image
            return min(episodes, MAX_BATCHED_IMAGE_ENVS if is_image else MAX_BATCHED_ENVS)
        return int(max(min(episodes, MAX_EVALUATION_ENVS, self._get_instance_limit(env)), env.min_instances))

    def _get_instance_limit(self, env: EnvFactory) -> float:
        """How many instances may exist at once. Any `num_envs` but the default is the user's limit."""
        if env.max_instances or env.is_built_in:
            return env.max_instances or math.inf
        is_default = (
            self.settings.num_envs == read_env_defaults(self.config.env, self.config.spec)["num_envs"]
        )
        return math.inf if is_default else self.settings.num_envs

    def _release_limited_envs(self) -> None:
        if self.state.collector and self._get_instance_limit(self.config.env) < math.inf:
            self.state.collector.close(keep_episodes=True)

    def _build_other_env(self, value: Any) -> EnvFactory:
        self._release_limited_envs()
        env, spec = read_env_spec(build_env(value, lambda _: True))
        require_same_spaces(spec, self.config.spec, bool(self.config.dataset))
        return env
