"""Replay a recording as straight-line code."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from .recording import Recording, Slot, list_leaves, map_leaves


def build_replay_function(recording: Recording) -> Callable[[], None]:
    """Views of the inputs are taken once, and unused results are not computed. No input may move after it."""
    graph, constants = fx.Graph(), dict(recording.inputs)
    placeholder, nodes = graph.placeholder("constants"), dict[int, fx.Node]()

    def get_node(slot: Slot) -> Any:
        if slot.index not in nodes:
            nodes[slot.index] = graph.call_function(operator.getitem, (placeholder, slot.index))
        return nodes[slot.index]

    for operation in recording.operations:
        function, inputs = operation.function, (operation.arguments, operation.keywords)
        if function.is_view and all(slot.index in constants for slot in list_leaves(Slot, inputs)):
            arguments, keywords = map_leaves(lambda slot: constants[slot.index], Slot, inputs)
            with torch.no_grad():
                views = list_leaves(Tensor, function(*arguments, **keywords))
            if all(_shares_memory(view, arguments[0]) for view in views):
                constants.update(zip((slot.index for slot in operation.results), views, strict=True))
                continue
        arguments, keywords = map_leaves(get_node, Slot, inputs)
        is_alias = function is torch.ops.aten.detach.default
        node = arguments[0] if is_alias else graph.call_function(function, tuple(arguments), keywords)
        for slot in operation.results:
            is_item = slot.position is not None
            nodes[slot.index] = (
                graph.call_function(operator.getitem, (node, slot.position)) if is_item else node
            )
    graph.output(None)
    module = fx.GraphModule({}, graph)
    graph.eliminate_dead_code()
    module.recompile()
    return torch.inference_mode()(lambda: module.forward(constants))


def _shares_memory(first: Tensor, second: Tensor) -> bool:
    """`reshape` and `to` may return a view or a copy."""
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
