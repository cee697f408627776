"""The user's callback, which `Agent.learn` and `train` call with each row of the log."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from ..errors import UsageError

if TYPE_CHECKING:
    from .core import Agent

type Callback = Callable[[Agent, dict[str, Any]], Any]


def require_callback(callback: Any) -> None:
    """Reject a wrong signature before training, and not at the first row."""
    try:
        if callback is not None:
            inspect.signature(callback).bind(None, None)
    except ValueError:
        pass  # a built-in without a signature
    except TypeError:
        raise UsageError(f"callback must be a function of (agent, metrics), not {callback!r}.") from None


def apply_callback(callback: Callback | None, agent: Agent, row: dict[str, Any]) -> bool:
    """Add to `row` the new keys that `callback` sets, as plain data. Returns whether to stop training."""
    metrics = dict(row)
    result = callback(agent, metrics) if callback else None
    for key in [key for key in metrics if key not in row]:
        try:
            row[str(key)] = json.loads(json.dumps(metrics[key], default=lambda array: array.tolist()))
        except (AttributeError, TypeError, ValueError):
            raise UsageError(
                f"The callback set metrics[{key!r}] to a {type(metrics[key]).__name__}, which cannot be "
                "logged: use a number, an array, a tensor or other data that JSON can hold."
            ) from None
    return isinstance(result, bool | np.bool_ | Tensor) and not result
