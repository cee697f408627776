"""Defer termination signals until the training state is consistent."""

import signal
import threading
from types import FrameType
from typing import Any, Self

DEFERRED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]
"""submitit sends SIGUSR2 before a Slurm time limit."""


class StopRequested(BaseException):
    """A deferred signal is pending."""


_active_scopes: list["DeferredSignals"] = []


def raise_if_stop_requested() -> None:
    """For code that waits on another process, and has no reference to its `DeferredSignals`."""
    for scope in _active_scopes:
        scope.raise_if_pending()


class DeferredSignals:
    """On exit, pending signals are raised again for their previous handlers, which exit or requeue."""

    def __enter__(self) -> Self:
        self.pending: list[int] = []
        is_main_thread = threading.current_thread() is threading.main_thread()
        # `getsignal` gives None for a handler installed by C code, which cannot be restored.
        numbers = [number for number in DEFERRED if is_main_thread and signal.getsignal(number) is not None]
        self.previous_handlers = {number: signal.signal(number, self._defer_signal) for number in numbers}
        _active_scopes.append(self)
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> bool:
        _active_scopes.remove(self)
        for number, handler in self.previous_handlers.items():
            signal.signal(number, handler)
        for pending in dict.fromkeys(self.pending):
            if pending == signal.SIGINT:
                raise KeyboardInterrupt  # also in a background job, where the shell ignores SIGINT
            signal.raise_signal(pending)
        return isinstance(error, StopRequested)  # the handlers have let the process continue

    def raise_if_pending(self) -> None:
        if self.pending:
            raise StopRequested

    def _defer_signal(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.pending:
            raise KeyboardInterrupt  # a second Ctrl-C is not deferred
        self.pending.append(number)
