"""Write checkpoints on a background thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

MAX_PENDING_TASKS = 32
"""It bounds the memory of queued replay shards, at 1 GiB."""


class BackgroundWriter:
    """Runs tasks in order. After one fails no later one runs, so a checkpoint never names a missing file."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, "checkpoint")
        self.futures: deque[Future[None]] = deque()

    def submit(self, task: Callable[..., Any], *arguments: Any) -> None:
        self.wait(MAX_PENDING_TASKS - 1)
        previous = self.futures[-1] if self.futures else None

        def run_task() -> None:
            if previous:
                previous.result()
            task(*arguments)

        self.futures.append(self.executor.submit(run_task))

    def wait(self, max_pending: int = 0) -> None:
        """Block until at most `max_pending` tasks remain, and raise the error of any that failed."""
        while self.futures and (self.futures[0].done() or len(self.futures) > max_pending):
            self.futures[0].result()
            self.futures.popleft()

    def close(self) -> None:
        self.executor.shutdown()
