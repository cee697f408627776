"""Host code whose calls to the device are made by its caller."""

from collections.abc import Callable, Generator

type DeviceCalls[Result] = Generator[Callable[[], object], None, Result]
"""Host code that yields each of its calls to the device, so that several seeds can make it together.

Whatever draws from torch's generators must be in such a call.
"""


def run_calls[Result](calls: DeviceCalls[Result]) -> Result:
    """Make each call at once. Its error is raised where it was yielded."""
    while True:
        try:
            function = next(calls)
        except StopIteration as stop:
            return stop.value
        try:
            function()
        except BaseException as error:
            calls.throw(error)
            raise
