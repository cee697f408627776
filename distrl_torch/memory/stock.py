"""State augmentation for the CVaR of the whole discounted return.

`CVaR(Z) = max over b of b - E[max(b - Z, 0)] / alpha` (Rockafellar and Uryasev 2000). For a fixed `b` the
inner problem is Markov once the state includes the stock: `b` minus the rewards so far, in units discounted
to the current step (Bellemare, Dabney and Rowland 2023, chapter 7; Pires et al. 2025).
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..distributions import Distribution
from ..networks.stock_embedding import StockEmbedding
from ..specs import Batch, Observation
from .base import Memory

RANDOM_STOCK_PROBABILITY = 0.3
"""The fraction of training episodes that start from a uniform stock, so that every stock has data."""
CANDIDATE_COUNT = 24
MAX_SEARCH_ROWS = 1024
"""The largest batch of (observation, stock) pairs in the search for the initial stock."""


class StockMemory(Memory):
    """The initial stock is optimized over the last `sample_size` initial observations, jointly.

    `component_names` are the keys of an observation that the critic reads.
    """

    state_names = ("stock",)
    bounds: Tensor
    initial_stock: Tensor

    def __init__(
        self, alpha: float, gamma: float, sample_size: int, component_names: Sequence[str] = ("frames",)
    ) -> None:
        super().__init__()
        self.alpha, self.gamma, self.names = alpha, gamma, (*component_names, "action_mask")
        self.register_buffer("bounds", torch.tensor([-1.0, 1.0]))
        self.register_buffer("initial_stock", torch.zeros(()))
        self.initial_observations: deque[tuple[np.ndarray, ...]] = deque(maxlen=sample_size)

    def build_embedding(self, feature_count: int) -> StockEmbedding:
        return StockEmbedding(feature_count)

    def create_state(self, count: int, explore: bool = False) -> Observation:
        if not explore:
            return {"stock": self.initial_stock.repeat(count)}
        draw, fraction = torch.rand(2, count, device=self.bounds.device)
        random_stock = self._interpolate_bounds(fraction)
        is_random = draw < RANDOM_STOCK_PROBABILITY
        return {
            "stock": torch.where(is_random, random_stock, self.initial_stock),
            "is_exploratory": is_random,
        }

    def advance_state(self, state: Observation, reward: Tensor) -> Observation:
        return state | {"stock": self._clamp_stock((state["stock"] - reward) / max(self.gamma, 1e-20))}

    def relabel_batch(self, batch: Batch) -> Batch:
        """Transitions do not depend on the stock, so relabel each with one drawn uniformly from `bounds`."""
        stock = self._interpolate_bounds(torch.rand_like(batch.weight))
        next_stock = self._clamp_stock((stock.unsqueeze(1) - batch.reward) / batch.discount.clamp_min(1e-20))
        return batch._replace(
            observation=batch.observation | {"stock": stock},
            next_observation=batch.next_observation | {"stock": next_stock},
        )

    def add_initial_observations(self, observation: dict[str, np.ndarray], is_initial: np.ndarray) -> None:
        arrays = (observation[name][is_initial] for name in self.names)
        self.initial_observations.extend(zip(*arrays, strict=True))

    def set_return_range(self, low: float, high: float) -> None:
        self.bounds.copy_(torch.tensor([low, high]))

    @torch.no_grad()
    def optimize_initial_state(self, predict: Callable[[Observation], Distribution]) -> None:
        """A grid search of `b` over `bounds`, and a finer one around its maximum."""
        if not self.initial_observations:
            return
        device, count = self.bounds.device, len(self.initial_observations)
        arrays = [*map(np.array, zip(*self.initial_observations, strict=True))]
        keys = np.hstack([array.reshape(count, -1) for array in arrays])
        _, unique, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)
        observation = {
            name: torch.as_tensor(array[unique], device=device)
            for name, array in zip(self.names, arrays, strict=True)
        }
        probabilities = torch.as_tensor((counts / count).astype(np.float32), device=device)

        def compute_shortfalls(stocks: Tensor) -> Tensor:
            rows = torch.arange(len(unique), device=device).repeat(len(stocks))
            stock = stocks.repeat_interleave(len(unique))
            returns = predict({name: array[rows] for name, array in observation.items()} | {"stock": stock})
            return returns.shortfall(stock).view(len(stocks), -1) @ probabilities

        stocks = self._interpolate_bounds(torch.linspace(0, 1, CANDIDATE_COUNT, device=device))
        for _ in range(2):
            shortfalls = torch.cat([*map(compute_shortfalls, stocks.split(MAX_SEARCH_ROWS // len(unique)))])
            self.initial_stock.copy_(stocks[(stocks - shortfalls / self.alpha).argmax()])
            stocks = self.initial_stock + (stocks[1] - stocks[0]) * torch.linspace(-1, 1, 13, device=device)

    def get_extra_state(self) -> list[list[Tensor]]:
        return [[torch.tensor(array) for array in row] for row in self.initial_observations]

    def set_extra_state(self, state: list[list[Tensor]]) -> None:
        self.initial_observations.clear()
        self.initial_observations.extend(tuple(tensor.numpy() for tensor in row) for row in state)

    def _interpolate_bounds(self, fractions: Tensor) -> Tensor:
        return self.bounds[0].lerp(self.bounds[1], fractions)

    def _clamp_stock(self, stock: Tensor) -> Tensor:
        """Outside the range of returns, the optimal action does not depend on the stock."""
        return stock.clamp(self.bounds[0], self.bounds[1])
