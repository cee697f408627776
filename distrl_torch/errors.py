"""User-facing exceptions and argument validation. Each message states the cause and the fix."""

import difflib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Annotated, Any


class DistRLError(Exception):
    """Base class of the exceptions that the CLI prints without a traceback."""


class UsageError(DistRLError, ValueError):
    """A setting, argument or file is invalid."""


class CoverageError(UsageError):
    """A dataset cannot support an estimate for a policy."""


class EnvError(DistRLError, RuntimeError):
    """An environment raised an exception or returned invalid data."""


class DivergenceError(DistRLError, FloatingPointError):
    """The loss or the weights are no longer finite."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UsageError(message)


@dataclass(frozen=True)
class Constraint:
    """A condition on a real number. Call it, or put it in the `Annotated` type of a `Risk` field."""

    requirement: str
    predicate: Callable[[Any], bool] = field(repr=False)

    def __call__(self, name: str, value: object) -> None:
        valid = isinstance(value, Real) and self.predicate(value)
        require(valid, f"{name} {self.requirement}, not {value!r}.")


require_finite = Constraint("must be a finite number", math.isfinite)
require_fraction = Constraint("must lie in [0, 1]", lambda value: 0 <= value <= 1)
require_level = Constraint("is a probability and must lie in (0, 1]", lambda value: 0 < value <= 1)
Finite = Annotated[float, require_finite]
Level = Annotated[float, require_level]


def require_count(name: str, value: object, minimum: int, maximum: int) -> None:
    valid = isinstance(value, Integral) and minimum <= int(value) <= maximum
    require(valid, f"{name} must be an integer from {minimum:,} to {maximum:,}, not {value!r}.")


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Suggest the closest match to `name` in `candidates`, or list the first 30 candidates."""
    options = sorted(candidates)
    if not options:
        return "No options are available."
    if matches := difflib.get_close_matches(name, options, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(options[:30])}{', ...' if len(options) > 30 else '.'}"
