"""Run a function's tensor operations without its Python: as a CUDA graph, or for several seeds at once."""

from .calls import DeviceCalls, run_calls
from .function import Backend, CapturedFunction
from .stream import ActorStream

__all__ = ["ActorStream", "Backend", "CapturedFunction", "DeviceCalls", "run_calls"]
