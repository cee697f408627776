"""An `EnvGroup` in a subprocess, for environments that are slow to step."""

import contextlib
import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
from joblib.externals.loky.backend import get_context
from joblib.externals.loky.backend.utils import kill_process_tree

from ..errors import EnvError
from ..signals import DEFERRED, raise_if_stop_requested
from .autoreset import EnvGroup, convert_env_errors

POLL_SECONDS = 0.2
STOP_TIMEOUT = 5.0
"""Once a stop signal is pending, a worker that has not replied for this many seconds is abandoned."""
CLOSE_TIMEOUT = 2.0


class WorkerProcess:
    """The interface of `EnvGroup`, but the call starts at `submit`."""

    def __init__(self, *arguments: Any) -> None:
        # Unlike fork, loky is safe once CUDA or OpenMP runs; unlike spawn, it works inside a joblib job.
        context = get_context("loky")
        self.pipe, child_pipe = multiprocessing.Pipe()
        self.process = context.Process(
            target=_serve_requests, args=(child_pipe, cloudpickle.dumps(arguments))
        )
        self.process.start()
        child_pipe.close()
        # A daemon could have no children. So stop it at exit, before `multiprocessing` would wait for it.
        self.stop = multiprocessing.util.Finalize(
            self, _stop_process, (self.process, self.pipe), exitpriority=20
        )

    def submit(self, method: str, arguments: list[tuple[Any, ...]]) -> None:
        with contextlib.suppress(OSError):  # `collect` reports a dead worker
            self.pipe.send((method, arguments))

    def collect(self) -> list[Any]:
        deadline = time.monotonic() + STOP_TIMEOUT
        try:
            while not self.pipe.poll(POLL_SECONDS):
                if not (self.process.is_alive() or self.pipe.poll()):  # its children may hold the pipe open
                    raise EOFError
                if time.monotonic() > deadline:
                    raise_if_stop_requested()
            results, error_message = self.pipe.recv()
        except (EOFError, OSError):
            raise EnvError("An environment's worker process died; workers=0 shows the cause.") from None
        if error_message:
            raise EnvError(error_message)
        return results


def close_workers(workers: list[WorkerProcess]) -> None:
    """Let all workers close their environments at once, and kill those that exceed `CLOSE_TIMEOUT`."""
    deadline = time.monotonic() + CLOSE_TIMEOUT
    for worker in workers:
        worker.pipe.close()
    for worker in workers:
        worker.stop.cancel()
        _stop_process(worker.process, worker.pipe, deadline)


def _stop_process(process: Any, pipe: Any, deadline: float | None = None) -> None:
    pipe.close()
    process.join(max(deadline - time.monotonic(), 0.01) if deadline else CLOSE_TIMEOUT)
    if process.is_alive():
        kill_process_tree(process)


def _configure_process() -> None:
    """The trainer handles stop signals, and needs the environments until it has saved."""
    for number in DEFERRED:
        signal.signal(number, lambda *_: None)  # SIG_IGN would also apply to an environment's children
    if sys.platform != "win32":
        os.setpgid(0, 0)  # a signal to the trainer's process group then spares those children too
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    # The other start methods fail while loky is the default. Only fork can run a function from `__main__`.
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else "spawn", force=True)


def _serve_requests(pipe: Connection, pickled_arguments: bytes) -> None:
    _configure_process()
    with contextlib.ExitStack() as stack, contextlib.suppress(EOFError, OSError):
        group = None
        while True:
            request = pipe.recv()
            try:
                with convert_env_errors():
                    group = group or stack.enter_context(
                        contextlib.closing(EnvGroup(*pickle.loads(pickled_arguments)))
                    )
                group.submit(*request)
                pipe.send((group.collect(), None))
            except EnvError as error:
                cause = traceback.format_exception(error.__cause__) if error.__cause__ else []
                pipe.send((None, "\n".join([str(error), "".join(cause)]).strip()))
