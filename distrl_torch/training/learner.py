"""The learner: gradient steps on a list of losses. It knows no algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ..losses import Loss
from ..specs import Batch, map_arrays
from .metrics import MetricSums
from .optimizer import Adam


class ModulePair:
    """A `source` module and a lagging `copy`, such as a target network or the actor's weights."""

    def __init__(self, source: nn.Module, copy: nn.Module) -> None:
        self.parameters = [list(module.parameters()) for module in (copy, source)]
        self.buffers = list(zip(copy.buffers(), source.buffers(), strict=True))

    @torch.no_grad()
    def blend_parameters(self, weight: float) -> None:
        """Polyak averaging."""
        get_ema_multi_avg_fn(1 - weight)(*self.parameters, 0)

    @torch.no_grad()
    def copy_tensors(self, include_parameters: bool = True) -> None:
        parameters = zip(*self.parameters, strict=True) if include_parameters else ()
        for copy, source in (*self.buffers, *parameters):
            copy.copy_(source)


class WeightAverage(ModulePair):
    """An exponential moving average of parameters. `weight` is a tensor so that a graph can read it."""

    def __init__(self, source: nn.Module, average: nn.Module) -> None:
        super().__init__(source, average)
        self.weight = torch.ones((), device=self.parameters[0][0].device)

    @torch.no_grad()
    def update(self) -> None:
        for average, source in zip(*self.parameters, strict=True):
            average.lerp_(source, self.weight)


class Objective(NamedTuple):
    """`optimizer` minimizes `loss` at every `period`-th update of a call."""

    loss: Loss
    optimizer: Adam
    period: int = 1


@dataclass(frozen=True)
class Learner:
    """A `target_blend` below 1 moves the targets' parameters at each update, in place of periodic copies."""

    objectives: Sequence[Objective]
    target_pairs: Sequence[ModulePair]
    target_blend: float
    relabel_batch: Callable[[Batch], Batch]
    batch_size: int
    loss_sum: Tensor
    average: WeightAverage | None = None
    metric_sums: MetricSums | None = None

    def update(self, batch: Batch) -> Tensor:
        """One update on each `batch_size` transitions in turn. Returns the first loss's `errors`.

        All targets are computed first, because one large forward pass is faster than several small ones.
        """
        with torch.no_grad():
            batch = self.relabel_batch(batch._replace(weight=batch.weight / self.batch_size))
            targets = [objective.loss.compute_targets(batch) for objective in self.objectives]
        first_losses, errors = [], []
        for update_index, (minibatch, minibatch_targets) in enumerate(self._split_batch(batch, targets)):
            for index, (loss, optimizer, period) in enumerate(self.objectives):
                if update_index % period:
                    continue
                result = loss(minibatch, minibatch_targets[index])
                gradient_norm = optimizer.minimize(result.losses @ minibatch.weight)
                if index == 0:
                    first_losses.append(result.losses.detach())
                    errors.append(result.errors)
                    if self.metric_sums:
                        self.metric_sums.add_update(result.values, minibatch.weight, gradient_norm)
            for pair in self.target_pairs if self.target_blend < 1 else ():
                pair.blend_parameters(self.target_blend)
        if self.average:
            self.average.update()
        self.loss_sum.add_(torch.cat(first_losses) @ batch.weight)
        return torch.cat(errors)

    def _split_batch(self, batch: Batch, targets: list[Any]) -> list[tuple[Batch, list[Any]]]:
        if len(batch.weight) == self.batch_size:
            return [(batch, targets)]
        count = len(batch.weight) // self.batch_size

        def select_part(index: int) -> tuple[Batch, list[Any]]:
            rows = slice(index * self.batch_size, (index + 1) * self.batch_size)
            minibatch = map_arrays(itemgetter(rows), batch._replace(windows=None))
            windows = map_arrays(lambda array: array.chunk(count)[index], batch.windows)
            return minibatch._replace(windows=windows), [target[rows] for target in targets]

        return [*map(select_part, range(count))]

    def update_targets(self) -> None:
        """The periodic copy: of buffers always, and of parameters unless they are blended."""
        for pair in self.target_pairs:
            pair.copy_tensors(include_parameters=self.target_blend == 1)
        if self.average:
            self.average.copy_tensors(include_parameters=False)
        for objective in self.objectives:
            objective.optimizer.flush_denormals()
