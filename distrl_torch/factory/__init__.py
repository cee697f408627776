"""Build the training objects from an `AgentConfig`. No module below this package reads a setting."""

from .acting import build_evaluation_collector, build_policy, build_state
from .replay import (
    build_dataset_replay,
    build_replay,
    estimate_row_bytes,
    get_action_column,
    list_observation_columns,
)
from .training import build_predictor_fitter, build_trainer

__all__ = [
    "build_dataset_replay",
    "build_evaluation_collector",
    "build_policy",
    "build_predictor_fitter",
    "build_replay",
    "build_state",
    "build_trainer",
    "estimate_row_bytes",
    "get_action_column",
    "list_observation_columns",
]
