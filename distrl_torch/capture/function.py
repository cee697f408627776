"""Run a function as a CUDA graph, or on a CPU as the list of its operations."""

import gc
from collections.abc import Callable
from typing import Literal

import torch

from .recording import CaptureError, record_operations
from .replayed import build_replay_function

type Backend = Literal["cuda", "cpu"] | None

WARMUP_CALLS = {"cuda": 3, "cpu": 20}
"""On a CPU, a recording costs about as much as these calls."""


class CapturedFunction:
    """Calls `function` at first, and then replays its operations. Without a `backend`, it always calls it.

    `function` must have static shapes, must not read a tensor on the host, and must take its inputs from
    tensors that are updated in place. The warm-up calls run eagerly and do real work, so none is undone.
    """

    def __init__(self, function: Callable[[], object], backend: Backend) -> None:
        self.function, self.backend = function, backend
        self.replay: Callable[[], object] | None = None
        self.call_count = 0

    def __call__(self) -> None:
        self.call_count += 1
        if self.backend and not self.replay and self.call_count > WARMUP_CALLS[self.backend]:
            self.replay = self._capture_graph().replay if self.backend == "cuda" else self._record_on_cpu()
        if self.replay:  # capturing changes no tensor, so this is also the work of the call that captures
            self.replay()
        elif self.backend == "cuda":
            self._warm_up()
        else:
            self.function()

    def _record_on_cpu(self) -> Callable[[], object]:
        with torch.random.fork_rng(devices=[]):
            try:
                return build_replay_function(record_operations(self.function))
            except CaptureError:
                return self.function

    def _warm_up(self) -> None:
        """Libraries initialize state for each stream, so run on the stream that will capture."""
        if self.call_count == 1:
            self.capture_stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.capture_stream):
            self.function()
        torch.cuda.synchronize()

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        """The graph gets its own cuBLAS workspace: torch frees a shared one when another graph is deleted."""
        graph, is_gc_enabled = torch.cuda.CUDAGraph(), gc.isenabled()
        torch._C._cuda_clearCublasWorkspaces()  # it has no public form
        gc.disable()  # deleting another graph during the capture would invalidate it
        try:
            with torch.cuda.graph(graph, stream=self.capture_stream, capture_error_mode="thread_local"):
                self.function()
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            if is_gc_enabled:
                gc.enable()
        return graph
