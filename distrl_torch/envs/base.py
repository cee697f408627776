"""The interface that the collector needs of any environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..specs import TimeStep
from .info import InfoValue
from .normalization import Statistics
from .spaces import EnvSpec

HostObservation = dict[str, np.ndarray]


@dataclass(frozen=True)
class VectorEnvOptions:
    num_envs: int
    seed: int
    workers: int = 0
    max_episode_steps: int | None = None
    """The time limit for an environment that declares none."""
    render: bool = False
    keep_raw_observations: bool = False
    """Add `raw` to each observation: an object array of what the environments returned."""
    spec: EnvSpec | None = None
    """The agent's encoding of observations and actions. The default is the environment's own."""


class VectorEnv(ABC):
    """Environments that step in lockstep. The caller may work between `step_async` and `step_wait`."""

    info_values: Sequence[InfoValue] = ()
    """The numbers in the `info` of the last step, from all environments."""

    @abstractmethod
    def reset(self) -> HostObservation: ...

    @abstractmethod
    def step_async(self, actions: np.ndarray) -> None: ...

    @abstractmethod
    def step_wait(self) -> TimeStep[np.ndarray]: ...

    @abstractmethod
    def close(self) -> None: ...

    def render(self) -> np.ndarray | None:
        """An RGB image of the first environment, if `options.render` is set and it supports that."""
        return None

    def get_action_names(self) -> list[str] | None:
        return None

    def get_snapshot(self) -> Any:
        """Plain data from which `restore_snapshot` can rebuild the running episodes, or None."""
        return None

    def restore_snapshot(self, snapshot: Any) -> HostObservation | None:
        """The observations after restoring `snapshot`, or None if it cannot be restored."""
        return None

    def get_statistics(self) -> Statistics:
        """The running statistics of the first environment's normalizing wrappers."""
        return []

    def load_statistics(self, statistics: Statistics, freeze: bool) -> None:  # noqa: B027
        """Give every environment these statistics. With `freeze`, they stay fixed until `close`."""


class EnvFactory(ABC):
    """A serializable description of an environment."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def protocol_name(self) -> str:
        """Scores are comparable only within one protocol."""
        return "default"

    @property
    def frames_per_step(self) -> int:
        return 1

    @property
    def max_instances(self) -> int | None:
        """The number of environments that exist, if the factory cannot create more."""
        return None

    @property
    def min_instances(self) -> int:
        """The number of environments that can only be stepped together."""
        return 1

    @property
    def is_built_in(self) -> bool:
        """Whether it is known to allow any number of instances, and to declare any time limit that it has."""
        return False

    @property
    def is_batched(self) -> bool:
        """Whether it makes a `TensorEnv` that no wrapper changes, except by a time limit."""
        return False

    @abstractmethod
    def read_spec(self) -> EnvSpec: ...

    @abstractmethod
    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv: ...
