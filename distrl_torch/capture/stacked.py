"""Run the same captured function of `K` seeds as one, on tensors with a leading seed axis."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .function import Backend, CapturedFunction
from .recording import (
    CaptureError,
    Operation,
    Recording,
    Slot,
    get_address,
    is_random,
    list_leaves,
    map_leaves,
    record_operations,
)
from .replayed import build_replay_function

aten = torch.ops.aten
RANDOM_FILLS: dict[Any, tuple[Any, slice]] = {
    aten.rand.default: (Tensor.uniform_, slice(0)),
    aten.rand_like.default: (Tensor.uniform_, slice(0)),
    aten.randn.default: (Tensor.normal_, slice(0)),
    aten.randn_like.default: (Tensor.normal_, slice(0)),
    aten.randint.default: (Tensor.random_, slice(1)),
    aten.randint.low: (Tensor.random_, slice(2)),
    aten.uniform_.default: (Tensor.uniform_, slice(1, None)),
    aten.normal_.default: (Tensor.normal_, slice(1, None)),
    aten.bernoulli_.float: (Tensor.bernoulli_, slice(1, None)),
}
"""The random operations that can be drawn before the call, each with its method and that one's arguments."""
REPLACEMENTS = {aten.view.default: Tensor.reshape, aten._unsafe_view.default: Tensor.reshape}
"""A batched result may have other strides than the recorded one."""
LOOPED_NAMES = ("_foreach", "_fused", "convolution", "conv2d")
"""Operations that run for one seed at a time: `vmap` has no rule for them, or a slower one."""


class TensorStacker:
    """Moves corresponding tensors of the seeds into one. Each stays valid, as a view of its row."""

    def __init__(self) -> None:
        self.stacks: dict[int, tuple[Tensor, Tensor]] = {}

    def stack_tensors(self, tensors: Sequence[Tensor]) -> Tensor:
        first = tensors[0]
        if id(first) not in self.stacks:
            stack = torch.empty_strided(
                (len(tensors), *first.shape),
                (first.numel(), *torch.empty_like(first, device="meta").stride()),
                dtype=first.dtype,
                device=first.device,
                pin_memory=first.is_pinned(),
            )
            for tensor, row in zip(tensors, stack, strict=True):
                tensor.data = row.copy_(tensor.detach())
            self.stacks[id(first)] = first, stack  # the reference keeps the id in use
        return self.stacks[id(first)][1]


class _ForEachSeed(torch.autograd.Function):
    """Inside `vmap`, calls `function` on each seed's rows of `tensors`."""

    @staticmethod
    def setup_context(*_: Any) -> None:
        """It is never differentiated."""

    @staticmethod
    def forward(function: Callable[..., list[Tensor]], *tensors: Tensor) -> Any:
        return tuple(function(*tensors))

    @staticmethod
    def vmap(info: Any, axes: Any, function: Callable[..., list[Tensor]], *tensors: Tensor) -> Any:
        rows = [
            [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        ]
        return tuple(map(torch.stack, zip(*map(function, *rows), strict=True))), 0


class StackedFunction:
    """Replays one seed's recording under `vmap`. Each seed draws from its own generator, as if alone."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        generators: Sequence[torch.Generator],
        stacker: TensorStacker,
        backend: Backend,
    ) -> None:
        _require_stackable(recordings)
        first, self.generators = recordings[0], generators
        self.operations = first.operations
        self.shared, self.stacked = dict[int, Tensor](), dict[int, Tensor]()
        for index, tensor in first.inputs.items():
            tensors = [recording.inputs[index] for recording in recordings]
            if len(tensors) > 1 and tensors[-1] is tensor:
                self.shared[index] = tensor
            else:
                self.stacked[index] = stacker.stack_tensors(tensors)
        self.draws = []
        for operation in (operation for operation in self.operations if is_random(operation.function)):
            slot = operation.results[0]
            stack = torch.zeros(len(generators), *slot.shape, dtype=slot.dtype, device=generators[0].device)
            self.stacked[slot.index] = stack
            fill, used = RANDOM_FILLS[operation.function]
            self.draws.append((fill, stack.unbind(), operation.arguments[used]))
        self.run_operations = CapturedFunction(
            build_replay_function(record_operations(self._run_batched)), backend
        )

    def __call__(self) -> None:
        for fill, rows, arguments in self.draws:
            for row, generator in zip(rows, self.generators, strict=True):
                fill(row, *arguments, generator=generator)
        self.run_operations()

    @torch.no_grad()
    def _run_batched(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # of operations that `vmap` itself runs in a loop
            torch.vmap(self._run_steps, out_dims=None)(*self.stacked.values())

    def _run_steps(self, *batched: Tensor) -> None:
        values = self.shared | dict(zip(self.stacked, batched, strict=True))

        def read_slot(slot: Slot) -> Tensor:
            return values[slot.index]

        for operation in self.operations:
            if is_random(function := operation.function):
                if function._schema.is_mutable:
                    read_slot(operation.arguments[0]).copy_(read_slot(operation.results[0]))
                continue
            if function.__name__.startswith(LOOPED_NAMES) or "out" in operation.keywords:
                function = functools.partial(_call_for_each_seed, operation)
            arguments, keywords = map_leaves(read_slot, Slot, (operation.arguments, operation.keywords))
            results = list_leaves(Tensor, REPLACEMENTS.get(function, function)(*arguments, **keywords))
            if not list_leaves(Slot, operation.arguments):  # a new tensor, which each seed may write in place
                results = [
                    batched[0].new_empty(result.shape, dtype=result.dtype, device=result.device).copy_(result)
                    for result in results
                ]
            values |= {slot.index: result for slot, result in zip(operation.results, results, strict=False)}


def _call_for_each_seed(operation: Operation, *arguments: Any, **keywords: Any) -> Any:
    layout = operation.arguments, operation.keywords

    def call_on_rows(*rows: Tensor) -> list[Tensor]:
        remaining = iter(rows)
        row_arguments, row_keywords = map_leaves(
            lambda slot: _match_strides(next(remaining), slot), Slot, layout
        )
        return list_leaves(Tensor, operation.function(*row_arguments, **row_keywords))

    return _ForEachSeed.apply(call_on_rows, *list_leaves(Tensor, (arguments, keywords)))


def _match_strides(tensor: Tensor, slot: Slot) -> Tensor:
    """Fused kernels require a gradient to have its parameter's layout."""
    pairs = zip(tensor.shape, tensor.stride(), slot.strides, strict=True)
    if 0 in slot.strides or all(size == 1 or actual == expected for size, actual, expected in pairs):
        return tensor
    return tensor.new_empty_strided(tensor.shape, slot.strides).copy_(tensor)


def _require_stackable(recordings: Sequence[Recording]) -> None:
    for operation in recordings[0].operations:
        if is_random(operation.function) and operation.function not in RANDOM_FILLS:
            raise CaptureError(f"{operation.function} cannot be drawn in advance")
    if len({*map(get_address, recordings[0].inputs.values())}) < len(recordings[0].inputs):
        raise CaptureError("two of its tensors share memory, and stacking would separate them")
    if len({repr(recording.operations) for recording in recordings}) > 1:
        raise CaptureError("their operations or shapes differ")
