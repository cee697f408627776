"""Tables and figures for a directory of runs."""

from .build import build_report
from .page import write_report

__all__ = ["build_report", "write_report"]
