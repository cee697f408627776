"""Samplers of transitions. A row that is an episode's `first` is not a transition."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from .storage import StreamStorage

CANDIDATE_COUNT = 4
"""Draws for each uniform sample. All are rejected with probability 1/16 at worst, for one-step episodes."""


class Sampler(nn.Module, ABC):
    """Draws from positions `start` to `stop`, both `[E]`, of each stream."""

    start: Tensor
    stop: Tensor

    def __init__(self, storage: StreamStorage) -> None:
        super().__init__()
        self.storage = storage
        self.register_buffer("start", torch.ones_like(storage.cursor))
        self.register_buffer("stop", torch.ones_like(storage.cursor))

    def set_range(self, start: Tensor, stop: Tensor) -> None:
        """Both bounds advance by at most two positions in a call."""
        self.start.copy_(start)
        self.stop.copy_(stop)

    def sample_rows(self, count: int) -> Tensor:
        """Uniform storage indices, including those of `first` rows."""
        ends, length = (self.stop - self.start).cumsum(0), self.storage.length
        ranks = torch.randint(2**62, (count,), device=ends.device) % ends[-1]
        streams = torch.searchsorted(ends, ranks, right=True)
        positions = ranks + (self.stop - ends).index_select(0, streams)
        return (positions % length).add_(streams, alpha=length)

    @abstractmethod
    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Storage indices, and the importance weights of their losses."""

    def update_priorities(self, indices: Tensor, errors: Tensor) -> None:
        """Called with the losses or the absolute TD errors of sampled transitions."""

    def set_progress(self, progress: float) -> None:
        """Called with the completed fraction of the schedules."""


class UniformSampler(Sampler):
    """Rejection sampling with static shapes. A sample whose candidates are all rejected has weight 0."""

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        candidates = self.sample_rows(count * CANDIDATE_COUNT).view(count, -1)
        rejected, choice = self.storage.read("first", candidates).min(1, keepdim=True)
        return candidates.gather(1, choice).flatten(), torch.where(rejected.flatten(), 0.0, 1.0)


class PrioritizedSampler(Sampler):
    """Samples in proportion to `error ** exponent` (Schaul et al. 2016).

    Priorities form a two-level sum tree: a draw searches `block_sums` and then one block. Sums are
    recomputed, never adjusted, so rounding errors do not accumulate.
    """

    priorities: Tensor
    block_sums: Tensor
    max_priority: Tensor
    correction: Tensor
    lags: Tensor

    def __init__(
        self,
        storage: StreamStorage,
        exponent: float,
        initial_correction: float,
        final_correction: float = 1.0,
    ) -> None:
        super().__init__(storage)
        self.exponent, self.initial_correction = exponent, initial_correction
        self.final_correction = final_correction
        self.block_size = math.isqrt(storage.zero_index - 1) + 1
        self.register_buffer("priorities", torch.zeros(self.block_size, self.block_size))
        self.register_buffer("block_sums", torch.zeros(self.block_size))
        self.register_buffer("max_priority", torch.ones(()))
        self.register_buffer("correction", torch.tensor(initial_correction))
        self.register_buffer("lags", torch.tensor([[1], [2]]), persistent=False)

    def set_range(self, start: Tensor, stop: Tensor) -> None:
        """New transitions get `max_priority`, and evicted ones 0."""
        priorities, newest = self.priorities.view(-1), stop - self.lags
        added, evicted = self.storage.to_indices(newest), self.storage.to_indices(start - self.lags)
        is_new = (newest >= self.stop) & ~self.storage.read("first", added)
        priorities[added] = torch.where(is_new, self.max_priority, priorities[added])
        priorities.index_fill_(0, evicted.flatten(), 0)
        self._update_sums(torch.cat([added, evicted]).flatten())
        super().set_range(start, stop)

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        block_fraction, column_fraction = torch.rand(2, count, 1, device=self.block_sums.device)
        block = _search_cumulative(self.block_sums, block_fraction.flatten())
        priorities = self.priorities.index_select(0, block)
        column = _search_cumulative(priorities, column_fraction)
        priority = priorities.gather(1, column).flatten()
        return block * self.block_size + column.flatten(), (priority.min() / priority) ** self.correction

    def update_priorities(self, indices: Tensor, errors: Tensor) -> None:
        priorities = errors.nan_to_num().clamp(1e-8, 1e8) ** self.exponent
        self.max_priority.copy_(self.max_priority.maximum(priorities.max()))
        # An index can repeat. Its maximum, unlike the last write, is deterministic on CUDA.
        self.priorities.view(-1).scatter_reduce_(0, indices, priorities, "amax", include_self=False)
        self._update_sums(indices)

    def set_progress(self, progress: float) -> None:
        change = self.final_correction - self.initial_correction
        self.correction.fill_(self.initial_correction + progress * change)

    def _update_sums(self, indices: Tensor) -> None:
        blocks = indices // self.block_size
        self.block_sums[blocks] = self.priorities.index_select(0, blocks).sum(-1)


def _search_cumulative(priorities: Tensor, fractions: Tensor) -> Tensor:
    """The entries at `fractions`, in `[0, 1)`, of the cumulative sum. Never one of priority 0."""
    cumulative = priorities.cumsum(-1, dtype=torch.float64)
    return torch.searchsorted(cumulative, fractions * cumulative[..., -1:], right=True)
