"""Bellman operators without projection."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..distributions import Atoms
from ..errors import require, require_count
from .dp import compute_backup, make_zero_returns
from .iteration import TOLERANCE, find_fixed_point
from .mdp import MDP, to_float_tensor

MAX_ATOMS = 20_000_000


def unprojected(mdp: MDP, policy: Any, iterations: int, *, limit: int = MAX_ATOMS) -> Atoms:
    """The exact return distribution over `iterations` steps, with at most `limit` atoms in total."""
    require_count("iterations", iterations, 0, 10**9)
    mdp, policy = mdp.validate_policy(policy)
    returns, branch_count = make_zero_returns(mdp), mdp.probs.numel() * int((policy > 0).sum(-1).max())
    for iteration in range(iterations):
        atom_count = branch_count * returns.values.shape[-1]
        require(
            atom_count <= limit,
            f"Iteration {iteration + 1} needs {atom_count:,} atoms, above the limit of {limit:,}. "
            "Use fewer iterations, or evaluate with a sketch.",
        )
        returns = _merge_atoms(compute_backup(mdp, policy, returns).atoms())
    return returns


def _merge_atoms(atoms: Atoms) -> Atoms:
    """Merge atoms with equal values, and drop those with probability 0."""
    maximum = atoms.quantile(1.0).unsqueeze(-1)
    atoms = Atoms(torch.where(atoms.probs > 0, atoms.values, maximum), atoms.probs).sorted()
    group = pad((atoms.values.diff() > 1e-13 * atoms.values.abs().max()).cumsum(-1), (1, 0))
    values = atoms.values[..., -1:].repeat(1, 1, int(group.max()) + 1).scatter_(-1, group, atoms.values)
    return Atoms(values, torch.zeros_like(values).scatter_add_(-1, group, atoms.probs), ordered=True)


def characteristic(mdp: MDP, policy: Any, frequencies: Any) -> Tensor:
    """`E[exp(i u Z)]` at each frequency `u`, `[S, A, U]` (example 8.20, over joint outcomes).

    The value at `u` needs the next state's at `gamma * u`, so the recursion starts near frequency 0.
    """
    mdp, policy = mdp.validate_policy(policy)
    u = to_float_tensor(frequencies, "frequencies").flatten()

    def backup_values(values: Tensor, u: Tensor = u) -> Tensor:
        future = torch.where(mdp.terminal.unsqueeze(-1), 1, (policy.unsqueeze(-1) * values).sum(1)[mdp.next])
        return (mdp.probs.unsqueeze(-1) * torch.exp(1j * u * mdp.rewards.unsqueeze(-1)) * future).sum(2)

    values = torch.ones(mdp.states, mdp.actions, len(u), dtype=torch.complex128)
    if mdp.gamma == 1:
        return find_fixed_point(backup_values, values, 1, TOLERANCE)
    max_phase = max(float(u.abs().max() * mdp.rewards.abs().max()) / (1 - mdp.gamma), 1)
    depth = math.ceil(math.log(1e-14 / max_phase, mdp.gamma)) if mdp.gamma else 0
    for power in range(depth, -1, -1):
        values = backup_values(values, mdp.gamma**power * u)
    return values
