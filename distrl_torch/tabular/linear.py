"""Solvers based on linear systems: moments and the categorical fixed point."""

import math
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..distributions import Atoms, ReturnNormalizer, bellman
from ..errors import require_count
from ..sketches import Categorical, Sketch
from ..sketches.categorical import locate_on_grid
from .iteration import solve_linear
from .mdp import MDP

ATOMS_PER_CHUNK = 250_000
"""Large MDPs are processed in chunks of states, which keeps temporaries in the CPU cache."""


def moments(mdp: MDP, policy: Any, order: int = 2, *, central: bool = False) -> Tensor:
    """The moments of orders 1 to `order`, `[S, A, order]`. With `central`, the first is still the mean.

    Each order is a linear system, given the lower ones (equations 8.4 and 8.17, over joint outcomes).
    """
    require_count("order", order, 1, 32)
    mdp, policy = mdp.validate_policy(policy)
    # `q_moments[j]` is the j-th moment, about `center`, of the return from each state and action.
    q_moments, rewards = [torch.ones_like(policy)], mdp.rewards
    mean = _solve_discounted_sum(mdp, policy, rewards, 1)
    value = (policy * mean).sum(-1) if central else torch.zeros(mdp.states)
    center = mean if central else torch.zeros_like(mean)
    q_moments.append(mean - center)
    rewards = rewards + mdp.discounts * value[mdp.next] - center.unsqueeze(-1)
    offset = center - value.unsqueeze(-1)

    def get_state_moment(k: int, max_order: int) -> Tensor:
        """The k-th moment about the state's value, from the actions' moments up to `max_order`."""
        terms = (math.comb(k, j) * offset ** (k - j) * q_moments[j] for j in range(max_order + 1))
        return (policy * sum(terms)).sum(-1)

    for k in range(2, order + 1):
        lower = (get_state_moment(j, min(j, k - 1))[mdp.next] for j in range(k + 1))
        terms = (math.comb(k, j) * rewards ** (k - j) * mdp.discounts**j * m for j, m in enumerate(lower))
        q_moments.append(_solve_discounted_sum(mdp, policy, torch.as_tensor(sum(terms)), k))
    return torch.stack([mean, *q_moments[2:]], -1)


def _solve_discounted_sum(mdp: MDP, policy: Tensor, rewards: Tensor, power: int) -> Tensor:
    """The expected sum of `rewards`, `[S, A, O]`, discounted by `gamma ** power`, as `[S, A]`."""
    weights, immediate = mdp.probs * mdp.discounts**power, (mdp.probs * rewards).sum(-1)
    scale = float(immediate.abs().max()) or 1.0

    def propagate(values: Tensor) -> Tensor:
        return (weights * (policy * values).sum(-1)[mdp.next]).sum(-1)

    return scale * solve_linear(propagate, immediate / scale, torch.zeros_like(immediate), mdp.gamma, 1e-13)


def estimate_return_range(mdp: MDP, policy: Tensor) -> tuple[float, float]:
    """A range that contains almost all the probability of every return distribution.

    `sqrt(m4 / m2)` is 1.7 standard deviations of a normal, and the full distance to a rare outcome.
    """
    mean, second, _, fourth = moments(mdp, policy, 4, central=True).unbind(-1)
    radius = 3 * (fourth.abs() / (second.abs() + 1e-9 * second.abs().max() + 1e-300)).sqrt()
    bounds = []
    for sign in (-1, 1):  # tighten each bound toward the extreme of the support
        bound = initial_bound = sign * mean + radius
        for _ in range(50):
            state_bound = torch.where(policy > 0, bound, -torch.inf).amax(-1)
            targets = sign * mdp.rewards + mdp.discounts * state_bound[mdp.next]
            bound = initial_bound.minimum(torch.where(mdp.probs > 0, targets, -torch.inf).amax(-1))
        bounds.append(sign * float(bound.max()))
    return bounds[0], bounds[1]


def build_normalizer(sketch: Sketch, low: float, high: float) -> ReturnNormalizer:
    """A normalizer for `[low, high]`, or the identity if `sketch` is not scale-free."""
    normalizer = ReturnNormalizer(torch.float64)
    if sketch.scale_free:
        margin = 0.0 if high - low > 1e-9 * abs(high) else abs(high) or 1.0
        normalizer.set_range(low - margin, high + margin)
    return normalizer


def categorical_fixed_point(mdp: MDP, policy: Any, sketch: Categorical, *, tolerance: float = 1e-8) -> Atoms:
    """Solve for the fixed point of the projected operator, a sparse linear map of the probabilities."""
    mdp, policy = mdp.validate_policy(policy)
    bounds = estimate_return_range(mdp, policy) if sketch.scale_free else sketch.bounds
    normalizer = build_normalizer(sketch, *bounds)
    grid = normalizer.shift + normalizer.scale * sketch.support.table
    chunk_size = max(ATOMS_PER_CHUNK // (mdp.probs[0].numel() * sketch.size), 1)
    chunks = [slice(start, start + chunk_size) for start in range(0, mdp.states, chunk_size)]

    def transform(rows: slice, probs: Tensor) -> Atoms:
        returns = bellman(Atoms(grid, probs), mdp.rewards[rows], mdp.discounts[rows])
        return normalizer.normalize(returns).atoms()

    def build_matrix(rows: slice) -> Any:
        lower, fraction = locate_on_grid(transform(rows, grid).values, *sketch.bounds, sketch.size)
        weight = (policy[rows].unsqueeze(-1) * mdp.probs[rows]).unsqueeze(-1)
        targets = lower + sketch.size * torch.arange(len(lower)).view(-1, 1, 1, 1)
        sources = sketch.size * mdp.next[rows].unsqueeze(-1) + torch.arange(sketch.size)
        # Build one column per transformed atom, which avoids a sort, then remap the columns to `sources`.
        entries = torch.stack([weight * (1 - fraction), weight * fraction], -1).flatten().numpy()
        indices = torch.stack([targets, targets + 1], -1).flatten().int().numpy()
        columns = np.arange(0, len(entries) + 1, 2, dtype=np.int32)
        shape = len(lower) * sketch.size, lower.numel()
        per_atom = scipy.sparse.csc_array((entries, indices, columns), shape).tocsr()
        csr_data = per_atom.data, sources.flatten().int().numpy()[per_atom.indices], per_atom.indptr
        return scipy.sparse.csr_array(csr_data, (per_atom.shape[0], mdp.states * sketch.size))

    matrices = [build_matrix(rows) for rows in chunks]

    def apply_operator(probs: Tensor) -> Tensor:
        flat = probs.flatten().numpy()
        return torch.from_numpy(np.concatenate([block @ flat for block in matrices])).view_as(probs)

    def apply_centered(probs: Tensor) -> Tensor:
        """The operator on zero-sum vectors. Fixing each state's total at 1 makes the solution unique."""
        return apply_operator(probs - probs.mean(-1, keepdim=True))

    uniform = torch.full((mdp.states, sketch.size), 1 / sketch.size, dtype=torch.float64)
    solution = solve_linear(apply_centered, apply_operator(uniform), uniform, mdp.gamma, tolerance)
    state_probs = solution.clamp_min(0) / solution.clamp_min(0).sum(-1, keepdim=True)
    targets = (transform(rows, state_probs[mdp.next[rows]]).mix(mdp.probs[rows]) for rows in chunks)
    return Atoms(grid, torch.cat([sketch.project(target) for target in targets]), ordered=True)
