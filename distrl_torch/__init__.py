"""Deep distributional reinforcement learning.

Shapes use one legend: `B` batch, `E` environments, `A` actions, `N` a sketch's outputs or a
distribution's atoms, `K` points of an n-step window, `F` features, `S` states, `O` outcomes.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from . import tasks

if TYPE_CHECKING:
    from . import tabular as tabular
    from .api import *  # noqa: F403

__version__ = "0.5.0"

tasks.register_tasks()


def __getattr__(name: str) -> Any:
    """Import torch only when a name is used, so that `distrl --help` answers at once."""
    if name == "__all__" or not name.startswith("_"):
        if importlib.util.find_spec(f".{name}", __name__):
            return importlib.import_module(f".{name}", __name__)
        api = importlib.import_module(".api", __name__)
        if hasattr(api, name):
            return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["tabular", "tasks", *__getattr__("__all__")]
