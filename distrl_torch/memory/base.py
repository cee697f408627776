"""The interface of a memory."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from ..distributions import Distribution
from ..networks.stock_embedding import StockEmbedding
from ..specs import Batch, Observation


class Memory(nn.Module):
    """A state of named tensors, which is merged into each observation. The base class has no state."""

    state_names: tuple[str, ...] = ()
    """The entries of the state that a critic reads."""

    def build_embedding(self, feature_count: int) -> StockEmbedding | None:
        """The module through which a critic reads the state."""
        return None

    def create_state(self, count: int, explore: bool = False) -> Observation:
        """The states at the start of `count` episodes. `explore` is set for training episodes."""
        return {}

    def advance_state(self, state: Observation, reward: Tensor) -> Observation:
        return state

    def relabel_batch(self, batch: Batch) -> Batch:
        """`batch`, with a state in each of its observations."""
        return batch

    def add_initial_observations(self, observation: dict[str, np.ndarray], is_initial: np.ndarray) -> None:
        """Called on the host for each step of training."""

    def set_return_range(self, low: float, high: float) -> None:
        """Called when the estimated range of returns changes."""

    def optimize_initial_state(self, predict: Callable[[Observation], Distribution]) -> None:
        """Called between updates. `predict` gives the policy's return distributions, `[B]`."""
