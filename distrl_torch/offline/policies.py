"""A policy that is not an agent, on the spaces that were inferred from a dataset."""

import dataclasses
from typing import Any

import numpy as np

from ..datasets import Dataset
from ..envs.actions import ActionSpec
from ..envs.box_actions import BoxActionSpec
from ..envs.logged import read_dataset_spec
from ..errors import require
from ..policies import FixedPolicy

ACTION_MARGIN = 0.1
"""The fraction of its range by which a policy's action may exceed the bounds of a dataset's actions."""


def build_fixed_policy(dataset: Dataset, policy: Any) -> FixedPolicy:
    """The logs may lack the extreme actions and the last states, so the spaces are widened."""
    spec = read_dataset_spec(dataset)
    if isinstance(action := spec.action, BoxActionSpec):
        require(callable(policy), "With a Box action space, give the policy as a function.")
        low, high = action.bounds + ACTION_MARGIN * np.array([[-1], [1]]) * np.diff(action.bounds, axis=0)
        action = dataclasses.replace(action, low=tuple(low), high=tuple(high))
    elif not callable(policy):
        action, policy = _read_table(dataset, action, np.asarray(policy, float))
    return FixedPolicy(policy, dataclasses.replace(spec, action=action))


def _read_table(dataset: Dataset, action: ActionSpec, table: np.ndarray) -> tuple[ActionSpec, Any]:
    states, first = dataset.observations, int(getattr(dataset.observation_space, "start", 0))
    require(
        isinstance(states, np.ndarray) and states[0].size == 1 and not (states % 1).any(),
        "A table of probabilities needs one whole number as each observation: give the policy as a function.",
    )
    require(
        table.ndim == 2 and first <= states.min() and states.max() < first + len(table),
        f"The policy has shape {table.shape}, not [S, A] for states from {states.min()} to {states.max()}.",
    )
    if not action.shape and dataset.action_masks is None and not dataset.action_names:
        action = dataclasses.replace(action, counts=(max(action.count, table.shape[1]),))
    return action, lambda observation: table[int(np.ravel(observation)[0]) - first]
