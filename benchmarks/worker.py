"""A subprocess that keeps its state between calls, and that is killed if a call fails or times out."""

import contextlib
import faulthandler
import math
import multiprocessing
import os
import signal
import time
import traceback


class WorkerError(Exception):
    """The message is the subprocess's traceback, or says that it timed out or exited."""


def serve_calls(connection):
    os.setpgrp()  # so that `Worker.close` also ends its children, such as torch.compile's
    faulthandler.enable()
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception:
                connection.send((None, traceback.format_exc()))


class Worker:
    """Runs one call at a time. The call after a failure starts a new process, since CUDA errors persist."""

    def __init__(self):
        self.process = None

    def submit(self, function, *arguments, timeout=math.inf):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, child_connection = context.Pipe()
            self.process = context.Process(target=serve_calls, args=(child_connection,))
            self.process.start()
            child_connection.close()
        self.timeout, self.deadline = timeout, time.monotonic() + timeout
        with contextlib.suppress(ConnectionError):  # `wait_for_result` reports a process that has exited
            self.connection.send((function, arguments))

    def wait_for_result(self):
        remaining = None if math.isinf(self.deadline) else max(self.deadline - time.monotonic(), 0)
        result, error = None, f"No result within timeout={self.timeout:.0f} s."
        try:
            if self.connection.poll(remaining):
                result, error = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(1)
            error = f"The subprocess exited with code {self.process.exitcode}."
        if error:
            self.close()
            raise WorkerError(error)
        return result

    def call(self, function, *arguments, timeout=math.inf):
        self.submit(function, *arguments, timeout=timeout)
        return self.wait_for_result()

    def close(self):
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()  # it may not have created its process group yet
            self.process.join()
            self.connection.close()
            self.process = None
