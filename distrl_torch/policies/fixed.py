"""A policy that the user gives, whose return distribution is to be learned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..datasets import Dataset
from ..envs import EnvSpec
from ..envs.actions import flatten_action
from ..envs.batches import ObservationBatch
from ..envs.box_actions import BoxActionSpec
from ..envs.logged import select_observations
from ..errors import UsageError, require
from ..specs import Observation, TimeStep
from .base import Policy

PolicyFunction = Callable[[Any], Any]
"""An environment's observation to an action, or to the probability of each action."""


class FixedPolicy(Policy):
    """`function` is arbitrary Python, so it is sampled on the host, once for each observation.

    The sample is stored with the observation as `policy_action`, for acting and for later targets.
    """

    def __init__(self, function: PolicyFunction, spec: EnvSpec) -> None:
        self.function, self.spec = function, spec

    def select_action(self, observation: Observation, encoding: Tensor | None = None) -> Tensor:
        return observation["policy_action"]

    def annotate_step(self, time_step: TimeStep[np.ndarray]) -> TimeStep[np.ndarray]:
        current, final = dict(time_step.observation), dict(time_step.final_observation)
        uniform, final_uniform = torch.rand(2, len(time_step.done), dtype=torch.float64).tolist()
        actions = [*map(self.sample_action, current.pop("raw"), current["action_mask"], uniform)]
        current["policy_action"], final["policy_action"] = np.array([actions, actions])
        final_raw = final.pop("raw")
        for index in np.flatnonzero(time_step.valid & time_step.done & ~time_step.terminated):
            mask = final["action_mask"][index]  # it may be empty at the end of an episode
            arguments = final_raw[index], mask if mask.any() else ~mask, final_uniform[index]
            final["policy_action"][index] = self.sample_action(*arguments)
        return time_step._replace(observation=current, final_observation=final)

    def sample_logged_actions(
        self, dataset: Dataset, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """An encoded action at each observation of `dataset`, and 0 after a termination."""
        shape, dtype = self.spec.action.encoding
        actions, uniform = np.zeros((len(masks), *shape), dtype), rng.random(len(masks)).tolist()
        is_terminal = np.zeros(len(masks), bool)
        is_terminal[np.cumsum(dataset.episode_lengths + 1) - 1] = dataset.terminated
        rows = ObservationBatch(self.spec, select_observations(dataset, self.spec, slice(None))).list_rows()
        for index in np.flatnonzero(~is_terminal).tolist():
            actions[index] = self.sample_action(rows[index], masks[index], uniform[index])
        return actions

    def sample_action(self, raw_observation: Any, mask: np.ndarray, uniform: float) -> Any:
        """An encoded action, conditional on `mask`, by inverse transform of `uniform` in `[0, 1)`."""
        result = self.function(raw_observation)
        if isinstance(self.spec.action, BoxActionSpec):
            return self.spec.action.encode_actions(result, 1)[0]
        result = flatten_action(result) if self.spec.action.components else np.asarray(result)
        if result.shape == self.spec.action.shape and result.dtype.kind in "biu":
            probs = np.arange(len(mask)) == self.spec.action.encode_action(result.astype(int))
        elif result.shape == mask.shape:
            probs = _require_probabilities(result, "this observation")
        else:
            raise UsageError(
                f"The policy returned {result!r}: return an action, or {len(mask)} probabilities."
            )
        cumulative = (probs * mask).cumsum()
        if not cumulative[-1]:
            raise UsageError(f"The policy returned {result!r}, which the action mask {mask} forbids.")
        return int(cumulative.searchsorted(uniform * cumulative[-1], side="right"))


@dataclass(frozen=True)
class PolicyTable:
    """Action probabilities, `[S, A]`, for an environment with `Discrete` observations."""

    probs: list[list[float]]
    first_state: int = 0

    @classmethod
    def from_array(cls, probs: Any, spec: EnvSpec) -> Self:
        array, *others = spec.arrays
        require(not spec.is_continuous, "With a Box action space, give the policy as a function.")
        require(
            not others and not array.path and len(array.counts) == 1,
            "A table of probabilities needs Discrete observations: give the policy as a function.",
        )
        table, shape = np.asarray(probs, float), (array.counts[0], spec.action.count)
        require(table.shape == shape, f"The policy has shape {table.shape}, not [S, A] = {shape}.")
        for state, row in enumerate(table):
            _require_probabilities(row, f"state {state}")
        return cls(table.tolist(), array.starts[0])

    def __call__(self, observation: Any) -> list[float]:
        return self.probs[int(observation) - self.first_state]


def _require_probabilities(row: np.ndarray, name: str) -> np.ndarray:
    if not (row.min() >= 0 and abs(row.sum() - 1) < 1e-5):
        raise UsageError(f"The policy's probabilities for {name} are {row}: they must be >= 0 and sum to 1.")
    return row
