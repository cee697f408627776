"""Logged episodes, from arrays, tables and Minari. Polars and Minari are imported on first use."""

from .dataset import Dataset
from .loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
