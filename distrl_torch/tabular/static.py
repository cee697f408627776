"""The optimal CVaR of the discounted episode return, over all history-dependent policies."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import UsageError, require, require_count, require_level
from ..sketches.categorical import locate_on_grid
from .iteration import find_fixed_point
from .mdp import MDP

MAX_ENTRIES = 200_000_000


@dataclass(frozen=True)
class StaticSolution:
    """Start from `stock`, take `act(state, stock)`, and after each reward use `(stock - reward) / gamma`."""

    cvar: float
    stock: float
    grid: Tensor
    shortfalls: Tensor
    """`[S, A, G]`: the minimum `E[max(stock - Z, 0)]` at each stock of the grid."""

    def act(self, state: int, stock: float) -> int:
        lower, fraction = _locate_stocks(torch.tensor(stock, dtype=torch.float64), self.grid)
        shortfalls = self.shortfalls[state]
        return int(shortfalls[:, lower].lerp(shortfalls[:, lower + 1], fraction).argmin())


def static_cvar(
    mdp: MDP, alpha: float, *, points: int = 1001, bounds: tuple[float, float] | None = None
) -> StaticSolution:
    """Value iteration over states and `points` stocks, which span `bounds` or all possible returns."""
    require_level("alpha", alpha)
    require_count("points", points, 2, MAX_ENTRIES // mdp.probs.numel())
    low, high = bounds or (-_compute_max_return(mdp, -mdp.rewards), _compute_max_return(mdp, mdp.rewards))
    require(low <= high, f"bounds must satisfy low <= high, not {bounds}.")
    grid = torch.linspace(low, high if high > low else low + 1, points, dtype=torch.float64)
    remainder, discounts = grid - mdp.rewards.unsqueeze(-1), mdp.discounts.unsqueeze(-1)
    lower, fraction = _locate_stocks(remainder / discounts.clamp_min(1e-100), grid)
    index, probs = mdp.next.unsqueeze(-1) * points + lower, mdp.probs.unsqueeze(-1)
    # Above the grid the shortfall has slope 1. A terminal outcome is the limit as the discount goes to 0.
    immediate = (probs * (remainder - discounts * grid[-1]).clamp_min(0)).sum(2)
    weights = probs * discounts

    def backup(shortfalls: Tensor) -> Tensor:
        best = shortfalls.amin(1).flatten()
        return immediate + (weights * best[index].lerp(best[index + 1], fraction)).sum(2)

    initial = grid.clamp_min(0).expand(mdp.states, mdp.actions, -1)
    shortfalls = find_fixed_point(backup, initial, mdp.gamma, 1e-9)
    cvar, best = (grid - mdp.start @ shortfalls.amin(1) / alpha).max(0)
    return StaticSolution(float(cvar), float(grid[best]), grid, shortfalls)


def _locate_stocks(stocks: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    return locate_on_grid(stocks, float(grid[0]), float(grid[-1]), len(grid))


def _compute_max_return(mdp: MDP, rewards: Tensor) -> float:
    """The maximum possible return from any state."""

    def backup(values: Tensor) -> Tensor:
        return torch.where(mdp.probs > 0, rewards + mdp.discounts * values[mdp.next], -torch.inf).amax((1, 2))

    try:
        values = find_fixed_point(backup, torch.zeros_like(mdp.start), mdp.gamma, 1e-9, 5_000 + mdp.states)
    except UsageError:
        raise UsageError("Return bounds did not converge: pass bounds=(low, high) or lower gamma.") from None
    return float(values.max())
