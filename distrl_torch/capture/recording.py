"""Record the tensor operations of a captured function, without changing any tensor that outlives it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # documented, but it has no public path
from torch.utils.weak import WeakIdKeyDictionary


class CaptureError(Exception):
    """A function cannot be replayed from a recording."""


@dataclass(frozen=True)
class Slot:
    """The index of a tensor in a recording, with the layout that it had."""

    index: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    position: int | None
    """Its index in an operation's sequence of results, or None if it is the only result."""


@dataclass(frozen=True)
class Operation:
    """One ATen call, with a `Slot` for each tensor."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: list[Slot]


def map_leaves(function: Callable[[Any], Any], cls: type, value: Any) -> Any:
    """Apply `function` to each instance of `cls` in nested lists, tuples and dicts."""
    if isinstance(value, cls):
        return function(value)
    if isinstance(value, dict):
        return {key: map_leaves(function, cls, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(function, cls, item) for item in value]
    return value


def list_leaves[T](cls: type[T], value: Any) -> list[T]:
    leaves: list[T] = []
    map_leaves(leaves.append, cls, value)
    return leaves


def is_random(function: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in function.tags


class Recording(TorchDispatchMode):
    """`inputs` has the tensors that existed before the call, by slot index. Writes to them are skipped."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.inputs: dict[int, Tensor] = {}
        self.slot_count, self._slots = 0, WeakIdKeyDictionary()
        self._input_addresses: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operation imports the compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in func.tags or _has_dynamic_shape(func, args):
            raise CaptureError(f"{func} reads a tensor on the host")
        arguments, keywords = map_leaves(self._find_slot, Tensor, (args, kwargs))
        written = _list_written_tensors(func, args, kwargs)
        if any(get_address(tensor) in self._input_addresses for tensor in written):
            result = written[0] if func._schema.returns else None
        else:
            result = func(*args, **kwargs)
        items = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
        results = [self._add_slot(item, position) for position, item in items if isinstance(item, Tensor)]
        self.operations.append(Operation(func, arguments, keywords, results))
        return result

    def _find_slot(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            self.inputs[self._add_slot(tensor).index] = tensor
            self._input_addresses.add(get_address(tensor))
        return self._slots[tensor]

    def _add_slot(self, tensor: Tensor, position: int | None = None) -> Slot:
        self._slots[tensor] = slot = Slot(
            self.slot_count, tensor.dtype, tensor.shape, tensor.stride(), position
        )
        self.slot_count += 1
        return slot


class _RejectHostReads(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__):  # these dispatch no operation
            raise CaptureError(f"`{func.__name__}` reads a tensor on the host")
        return func(*args, **kwargs or {})


def record_operations(function: Callable[[], object]) -> Recording:
    with _RejectHostReads(), (recording := Recording()):
        function()
    return recording


def get_address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() or -id(tensor)  # an empty tensor has no memory


def _has_dynamic_shape(function: Any, arguments: Any) -> bool:
    if function is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in list_leaves(Tensor, arguments[1]))
    return torch.Tag.dynamic_output_shape in function.tags


def _list_written_tensors(function: Any, arguments: Any, keywords: dict[str, Any]) -> list[Tensor]:
    parameters = function._schema.arguments
    values = dict(zip((parameter.name for parameter in parameters), arguments, strict=False)) | keywords
    return list_leaves(Tensor, [values.get(parameter.name) for parameter in parameters if parameter.is_write])
