"""State that a policy carries through an episode."""

from .base import Memory
from .context import Context, History, Recurrence
from .stock import StockMemory

__all__ = ["Context", "History", "Memory", "Recurrence", "StockMemory"]
