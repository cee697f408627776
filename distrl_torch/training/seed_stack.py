"""Train several seeds in lockstep. Each runs its own host code, and they call the device together."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ..capture import ActorStream, Backend, CapturedFunction, DeviceCalls
from ..capture.recording import record_operations
from ..capture.stacked import StackedFunction, TensorStacker
from .state import TrainState

log = logging.getLogger(__name__)


class SeedStack:
    """The seeds must have the same settings. Their tensors become views, so all else works on each alone.

    Moving those tensors would invalidate a seed's own CUDA graphs, so it must not have trained alone.
    """

    def __init__(self, states: Sequence[TrainState], backend: Backend) -> None:
        self.states, self.backend, self.device = states, backend, states[0].rng.device
        self.generators = [torch.Generator(self.device) for _ in states]
        self.stacker = TensorStacker()
        self.functions: dict[tuple[Any, ...], StackedFunction | None] = {}
        for state in states:
            if state.collector:  # acting and learning share one stream
                state.collector.stream.synchronize()
                state.collector.stream = ActorStream(self.device)

    def run_calls(self, all_calls: Sequence[DeviceCalls[None]]) -> dict[int, Exception]:
        """Run each seed's calls to their end. Returns the errors by index: one does not stop the others."""
        self.errors: dict[int, Exception] = {}
        running = dict(enumerate(all_calls))
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._borrow_generators())
            for calls in all_calls:
                stack.callback(calls.close)
            while running:
                pending = {index: self._run_host_code(index, calls) for index, calls in running.items()}
                running = {index: calls for index, calls in running.items() if pending[index]}
                if stacked := self._find_stacked_function(tuple(pending[index] for index in running)):
                    stacked()
                    continue
                for index in list(running):
                    if not self._call_alone(index, running[index], pending[index].function):
                        del running[index]
        return self.errors

    def _run_host_code(self, index: int, calls: DeviceCalls[None]) -> Any:
        """Up to the seed's next captured function, which it returns. None if the calls have ended."""
        try:
            for function in calls:
                if isinstance(function, CapturedFunction):
                    return function
                if not self._call_alone(index, calls, function):
                    break
        except Exception as error:
            self.errors[index] = error
        return None

    def _call_alone(self, index: int, calls: DeviceCalls[None], function: Callable[[], object]) -> bool:
        """False if it raised."""
        rng, generator, name = self.states[index].rng, self.generators[index], self.device.type
        rng.states[name] = generator.get_state()
        try:
            with rng.activate():
                function()
        except Exception as error:
            try:
                calls.throw(error)
            except Exception as converted:
                self.errors[index] = converted
        generator.set_state(rng.states[name])
        return index not in self.errors

    def _find_stacked_function(self, functions: tuple[Any, ...]) -> StackedFunction | None:
        if functions not in self.functions:
            names = {captured.function.__qualname__ for captured in functions}
            is_aligned = len(functions) == len(self.states) and len(names) == 1
            self.functions[functions] = self._stack_functions(functions) if is_aligned else None
        return self.functions[functions]

    def _stack_functions(self, functions: Sequence[CapturedFunction]) -> StackedFunction | None:
        try:
            for captured in functions:  # this creates any cached constants, which are then inputs
                record_operations(captured.function)
            recordings = [record_operations(captured.function) for captured in functions]
            return StackedFunction(recordings, self.generators, self.stacker, self.backend)
        except Exception as error:  # an error of the function itself recurs when it is called
            name = functions[0].function.__name__
            log.warning("The seeds run `%s` one at a time, because %s.", name, error)
            return None
        finally:
            for state in self.states:
                if state.collector:
                    state.collector.release_views()

    @contextlib.contextmanager
    def _borrow_generators(self) -> Iterator[None]:
        name = self.device.type
        for state, generator in zip(self.states, self.generators, strict=True):
            generator.set_state(state.rng.states[name])
        try:
            yield
        finally:
            for state, generator in zip(self.states, self.generators, strict=True):
                state.rng.states[name] = generator.get_state()
