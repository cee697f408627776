"""Risk-neutral control, which needs only the expected rewards and a sparse transition matrix."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from .iteration import TOLERANCE, find_fixed_point, solve_linear
from .mdp import MDP

MAX_POLICY_ITERATIONS = 50
MIN_IMPROVEMENT = 1e-11
"""A smaller gain, relative to the largest value, is a tie."""


def compute_optimal_values(mdp: MDP) -> Tensor:
    """The optimal expected return of each state and action, `[S, A]`."""
    mdp.validate_policy(mdp.uniform_policy())  # raises if the returns do not converge
    rewards = torch.linalg.vecdot(mdp.probs, mdp.rewards)
    scale = float(rewards.abs().max()) or 1.0
    weights, row_count = mdp.probs.masked_fill(mdp.terminal, 0).mul_(mdp.gamma), rewards.numel()
    row_starts = np.arange(0, weights.numel() + 1, weights.shape[-1])
    # A next state may repeat within a row, which the product sums.
    matrix = scipy.sparse.csr_array(
        (weights.flatten().numpy(), mdp.next.flatten().numpy(), row_starts), (row_count, mdp.states)
    )

    def backup(values: Tensor) -> Tensor:
        return rewards / scale + torch.from_numpy(matrix @ values.amax(-1).numpy()).view_as(rewards)

    values, states = rewards / scale, torch.arange(mdp.states)
    for _ in range(MAX_POLICY_ITERATIONS if mdp.gamma < 1 else 0):  # at gamma = 1 a policy may never end
        state_values, actions = values.max(-1)
        chosen = matrix[(states * mdp.actions + actions).numpy()]
        state_values = solve_linear(
            lambda vector, chosen=chosen: torch.from_numpy(chosen @ vector.numpy()),  # type: ignore[misc]
            rewards[states, actions] / scale,
            state_values,
            mdp.gamma,
            TOLERANCE,
        )
        values = backup(state_values.unsqueeze(-1))
        if (values.amax(-1) - state_values).max() <= MIN_IMPROVEMENT * state_values.abs().max():
            return scale * values
    return scale * find_fixed_point(backup, values, mdp.gamma, TOLERANCE)
