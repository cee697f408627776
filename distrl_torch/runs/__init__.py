"""Runs: training inside a directory, from which it can always resume."""

from .launch import train

__all__ = ["train"]
