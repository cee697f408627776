"""For few distinct states: simulate the policy in the empirical model, which resamples logged transitions."""

import numpy as np
import torch

from ..distributions import Atoms
from .coverage import MIN_DISCOUNT, count_rollout_steps, require_coverage, require_terminations
from .rows import PolicyRows

MIN_STEPS_PER_STATE = 20
MIN_COVERAGE = 0.99
REPLICATE_COUNT = 60
EPISODE_COUNT = 100_000
"""The simulated episodes of the estimate. A replicate has a tenth as many."""


def find_states(rows: PolicyRows) -> np.ndarray | None:
    """The index of each row's state, or None if the states are too many or the actions are continuous."""
    if rows.spec.is_continuous or any(spec.is_image for spec in rows.components):
        return None
    observation = rows.read_observations(np.arange(rows.count), torch.device("cpu"))
    vectors = np.hstack([observation[spec.name].flatten(1).numpy() for spec in rows.components])
    keys = np.ascontiguousarray(vectors + 0).view(f"V{vectors[0].nbytes}").ravel()  # adding 0 converts -0.0
    distinct, states = np.unique(keys, return_inverse=True)
    is_few = len(distinct) * MIN_STEPS_PER_STATE <= rows.count or all(
        all(s.category_counts) for s in rows.components
    )
    return states if is_few else None


class EmpiricalModel:
    """Transitions are sorted by (state, action), so those that can follow a row are `[lows, highs)` of it."""

    def __init__(self, rows: PolicyRows, states: np.ndarray, rng: np.random.Generator) -> None:
        self.rows, self.rng, action_count = rows, rng, rows.spec.action.count
        transitions = np.flatnonzero(~rows.columns["first"])
        pairs = states[transitions - 1] * action_count + rows.columns["action"][transitions]
        order, chosen = pairs.argsort(), states * action_count + rows.columns["policy_action"]
        self.transitions = transitions[order]
        self.lows, self.highs = (pairs[order].searchsorted(chosen, side) for side in ("left", "right"))

    def simulate_returns(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """The returns of `count` episodes, with a weight for each logged episode, and their coverage.

        An episode is left out if it reaches an action that was never logged in its state.
        """
        rows, rng, columns = self.rows, self.rng, self.rows.columns
        edges = np.append(0, weights[rows.episodes[self.transitions]].cumsum())
        current = rng.choice(rows.starts, count, p=weights / weights.sum())
        running, returns, lost, discount = np.arange(count), np.zeros(count), np.zeros(count), 1.0
        for _ in range(count_rollout_steps(rows)):
            is_logged = self.highs[current] > self.lows[current]
            lost[running[~is_logged]] = discount
            running, low, high = (
                running[is_logged],
                self.lows[current[is_logged]],
                self.highs[current[is_logged]],
            )
            points = edges[low] + rng.random(len(low)) * (edges[high] - edges[low])
            current = self.transitions[(edges.searchsorted(points, "right") - 1).clip(low, high - 1)]
            returns[running] += discount * columns["reward"][current]
            continues, discount = ~columns["terminated"][current], discount * rows.gamma
            running, current = running[continues], current[continues]
            if not len(running):
                break
        require_terminations(len(running) / count * discount, rows)
        return returns[lost <= 10 * MIN_DISCOUNT], 1 - float(lost.mean())


def estimate_by_resampling(
    rows: PolicyRows, states: np.ndarray, rng: np.random.Generator
) -> tuple[Atoms, list[Atoms], float]:
    """The estimate, its replicates by a Bayesian bootstrap of episodes (Rubin 1981), and the coverage."""
    model, episode_count = EmpiricalModel(rows, states, rng), len(rows.starts)
    returns, coverage = model.simulate_returns(np.ones(episode_count), EPISODE_COUNT)
    require_coverage(coverage, MIN_COVERAGE, "episodes take only actions that were logged in the same state")
    replicates = [
        Atoms.of(model.simulate_returns(rng.exponential(size=episode_count), EPISODE_COUNT // 10)[0])
        for _ in range(REPLICATE_COUNT)
    ]
    return Atoms.of(returns), replicates, coverage
