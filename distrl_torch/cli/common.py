"""What the subcommands share."""

import importlib.util
import logging
import sys
from pathlib import Path

from ..errors import require

RISK_HELP = """\
Which risk measure?
  risk=static_cvar  maximizes the mean of the worst risk.alpha fraction of EPISODES
  risk=cvar         maximizes, at each STEP, the CVaR of the remaining return; this is
                    more conservative, and does not maximize the CVaR of episodes
To optimize whole episodes, use static_cvar."""


def get_output_path(run: Path, name: str) -> Path:
    """In a run directory, or next to a saved agent."""
    return run / name if run.is_dir() else run.with_name(f"{run.stem}.{name}")


def require_extra(extra: str, *modules: str) -> None:
    is_installed = all(map(importlib.util.find_spec, modules))
    require(is_installed, f'This needs an extra. In a checkout of the project: pip install ".[{extra}]"')


def configure_logging() -> None:
    log = logging.getLogger("distrl_torch")
    if not log.handlers:
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.setLevel(logging.INFO)
        log.propagate = False
