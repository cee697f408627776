"""The CUDA stream of the actor."""

import contextlib
from collections.abc import Iterator

import torch


class ActorStream:
    """A high-priority CUDA stream that draws from its own `generator`, so that it can overlap the updates.

    Without a generator, work stays on the current stream, or on the CPU, in the same order.
    """

    def __init__(self, device: torch.device, generator: torch.Generator | None = None) -> None:
        self.device, self.generator = device, generator
        self.stream = None
        if device.type == "cuda":
            self.stream = torch.cuda.Stream(device, -1) if generator else torch.cuda.current_stream(device)

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        if self.generator is None:
            yield
            return
        default_generator = torch.cuda.default_generators[self.device.index]
        learner_generator = default_generator.graphsafe_get_state()
        default_generator.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            default_generator.graphsafe_set_state(learner_generator)

    def wait_for_learner(self) -> None:
        """Order this stream's later work after all that is now queued on the current stream."""
        if self.stream is not None:
            self.stream.wait_stream(torch.cuda.current_stream(self.device))

    def synchronize(self) -> None:
        if self.stream is not None:
            self.stream.synchronize()
