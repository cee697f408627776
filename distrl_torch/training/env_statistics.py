"""Carry the statistics of normalizing wrappers from the training environments to any others."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..envs import VectorEnv
from ..envs.normalization import Statistics
from .collector import Collector


@dataclass
class EnvStatistics:
    values: Statistics = field(default_factory=list)

    def read_from(self, collector: Collector) -> None:
        if collector.is_open:
            self.values = collector.env.get_statistics()

    def attach_to(self, collector: Collector, freeze: bool) -> None:
        """Each environment that `collector` creates starts with `values`."""
        create_env: Callable[[int], VectorEnv] = collector.create_env

        def create_env_with_statistics(seed_step: int) -> VectorEnv:
            env = create_env(seed_step)
            if self.values:
                env.load_statistics(self.values, freeze)
            return env

        collector.create_env = create_env_with_statistics
