"""Published Atari scores and learning curves. The data files give their credits."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml


@dataclass(frozen=True)
class PublishedCurves:
    """One agent's mean `returns` for each game. `metric` is the corresponding key of `metrics.jsonl`."""

    name: str
    credit: str
    protocol: str
    metric: str
    million_frames: list[int]
    returns: dict[str, list[float]]
    preset: str | None = None

    @property
    def frames(self) -> np.ndarray:
        """A training return is a mean over the preceding million frames, so it belongs at their midpoint."""
        return 1e6 * (np.array(self.million_frames) - 0.5 * (self.metric == "train_return"))


def find_published_curves(protocol: str, metric: str, presets: set[str]) -> list[PublishedCurves]:
    """The standard baselines for `protocol` and `metric`, and the counterparts of `presets`."""
    return [
        curves
        for curves in (PublishedCurves(**entry) for entry in _read_data("atari_curves.yaml"))
        if (curves.protocol, curves.metric) == (protocol, metric) and curves.preset in (None, *presets)
    ]


def read_human_scores() -> dict[str, list[float]]:
    """Each game's random and human scores."""
    return _read_data("atari_scores.yaml")


@functools.cache
def _read_data(name: str) -> Any:
    return yaml.load(Path(__file__).with_name(name).read_bytes(), yaml.CSafeLoader)
