"""`best.pt`: the agent whose evaluation was best by its own risk measure."""

import contextlib
import logging
import math
from pathlib import Path

import numpy as np

from .. import checkpoint
from ..agent import Agent
from ..distributions import Atoms
from ..errors import UsageError
from ..risk import Risk

log = logging.getLogger(__name__)

UPDATE_RATIO = 0.1
"""The predictor's updates for each of the critic's. It is low because every evaluation may be the best."""


def compute_objective(risk: Risk, returns: np.ndarray) -> float:
    return float(risk(Atoms.of(returns)))


class BestCheckpoint:
    """The file holds its own `eval_objective`, so the two agree after a kill."""

    def __init__(self, path: Path, writer: checkpoint.BackgroundWriter) -> None:
        self.path, self.writer = path, writer
        self.objective = math.inf if path.exists() else -math.inf
        with contextlib.suppress(UsageError, KeyError):
            self.objective = checkpoint.read_file(path)["eval_objective"]
        if self.objective == math.inf:
            log.warning("%s is corrupt or not this run's, so it is not updated. Move it away.", path)

    def update(self, agent: Agent, objective: float) -> None:
        """Of equal evaluations, the latest is kept."""
        if objective >= self.objective:
            agent.update_predictor(UPDATE_RATIO)
            self.objective, contents = objective, agent.to_checkpoint() | {"eval_objective": objective}
            self.writer.submit(checkpoint.write_file, self.path, contents)
