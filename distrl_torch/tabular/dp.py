"""Statistical functional dynamic programming (algorithm 8.1): `values <- project(T impute(values))`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..distributions import Atoms, Distribution, bellman
from ..errors import require, require_count
from ..risk import Mean, Risk, StaticCVaR
from ..sketches import MMD, Categorical, Moments, Quantiles, Sketch
from .iteration import MAX_ITERATIONS, TOLERANCE, find_fixed_point
from .linear import build_normalizer, categorical_fixed_point, estimate_return_range
from .mdp import MDP
from .means import compute_optimal_values

Imputation = Callable[[Tensor], Distribution]

MAX_ATOMS = 200_000_000
"""The maximum number of atoms in one application of the Bellman operator."""
MIN_STD = 1e-9
"""A smaller standard deviation, in normalized units, is a rounding error."""


def apply(mdp: MDP, policy: Any, returns: Distribution) -> Distribution:
    """The distributional Bellman operator, once and without projection, on distributions `[S, A]`."""
    return compute_backup(*mdp.validate_policy(policy), returns)


def compute_backup(mdp: MDP, policy: Tensor, returns: Distribution) -> Distribution:
    action_probs, actions = policy.topk(int((policy > 0).sum(-1).max()))  # skip zero-probability actions
    state_returns = returns[torch.arange(mdp.states).unsqueeze(-1), actions].mix(action_probs)
    return bellman(state_returns[mdp.next], mdp.rewards, mdp.discounts).mix(mdp.probs)


def make_zero_returns(mdp: MDP) -> Atoms:
    """A point mass at 0 for every state and action."""
    return Atoms.of(torch.zeros(mdp.states, mdp.actions, 1, dtype=torch.float64))


class NormalizedSketch:
    """A sketch and an imputation, wrapped to take and return distributions in reward units."""

    def __init__(self, sketch: Sketch, bounds: tuple[float, float], imputation: Imputation | None) -> None:
        self.sketch, self.imputation = sketch, imputation or sketch.impute
        self.normalizer = build_normalizer(sketch, *bounds)

    def impute(self, values: Tensor) -> Distribution:
        return self.normalizer.unnormalize(self.imputation(values))

    def project(self, returns: Distribution, match_moments: bool = False) -> Tensor:
        """With `match_moments`, shift and scale locations to the mean and the variance of `returns`."""
        target = self.normalizer.normalize(returns)
        values = self.sketch.project(target)
        if not match_moments:
            return values
        projected = self.sketch.impute(values)
        gain = torch.where(projected.std() > MIN_STD, target.std() / projected.std(), 1.0).unsqueeze(-1)
        return target.mean().unsqueeze(-1) + gain * (values - projected.mean().unsqueeze(-1))


def evaluate(
    mdp: MDP,
    policy: Any,
    sketch: Sketch,
    *,
    imputation: Imputation | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
) -> Distribution:
    """The return distributions, `[S, A]`, of `policy`, `[S, A]` probabilities, approximated by `sketch`.

    `imputation` overrides `sketch.impute`. `iterations` fixes the number of backups, from a return of 0.
    """
    if type(sketch) is Categorical and imputation is None and iterations is None:
        return categorical_fixed_point(mdp, policy, sketch, tolerance=tolerance or 1e-8)
    mdp, policy = mdp.validate_policy(policy)
    normalized = NormalizedSketch(sketch, estimate_return_range(mdp, policy), imputation)
    return _run_dp(mdp, normalized, lambda _: policy, iterations, tolerance)


@dataclass(frozen=True)
class Solution:
    policy: Tensor
    """`[S, A]`, one-hot."""
    returns: Distribution


def control(
    mdp: MDP,
    sketch: Sketch,
    risk: Risk | None = None,
    *,
    imputation: Imputation | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
) -> Solution:
    """Value iteration in which each state takes the action that `risk` scores highest."""
    risk = risk or Mean()
    require(not isinstance(risk, StaticCVaR), "For StaticCVaR, use tabular.static_cvar(mdp, alpha).")
    means = compute_optimal_values(mdp)
    action = means.argmax(-1)
    if (sketch, risk, imputation, iterations) == (Moments(1), Mean(), None, None):
        return Solution(one_hot(action, mdp.actions).double(), sketch.impute(means.unsqueeze(-1)))
    low, high = estimate_return_range(mdp, one_hot(action, mdp.actions).double())

    def update_policy(returns: Distribution) -> Tensor:
        scores = risk(returns)
        # Break ties in favor of the current action, so that tied actions do not oscillate.
        action.copy_((scores + 1e-9 * (high - low) * one_hot(action, mdp.actions)).argmax(-1))
        return one_hot(action, mdp.actions).double()

    while True:  # repeat with a wider range if the policy's returns fall outside `[low, high]`
        normalized = NormalizedSketch(sketch, (low, high), imputation)
        returns = _run_dp(mdp, normalized, update_policy, iterations, tolerance)
        policy = update_policy(returns)
        if iterations is not None:
            return Solution(policy, returns)
        new_low, new_high = estimate_return_range(mdp, policy)
        if max(low - new_low, new_high - high) <= 0.01 * (high - low):
            return Solution(policy, returns)
        low, high = min(low, new_low), max(high, new_high)


def _run_dp(
    mdp: MDP,
    normalized: NormalizedSketch,
    get_policy: Callable[[Distribution], Tensor],
    iterations: int | None,
    tolerance: float | None,
) -> Distribution:
    atom_count = mdp.probs.numel() * mdp.actions * normalized.sketch.size
    message = f"A backup needs {atom_count:,} atoms, and the limit is {MAX_ATOMS:,}: reduce the sketch size."
    require(atom_count <= MAX_ATOMS, message)

    # Quantiles lose some of the mean and the variance at each backup, which compounds by 1 / (1 - gamma).
    sketch = normalized.sketch
    match_moments = (
        type(sketch) in (Quantiles, MMD) and normalized.imputation == sketch.impute and iterations is None
    )

    def backup(values: Tensor) -> Tensor:
        returns = normalized.impute(values)
        return normalized.project(compute_backup(mdp, get_policy(returns), returns), match_moments)

    def measure(values: Tensor) -> Tensor:
        """Matched moments contract, while the quantiles around them may keep a small cycle."""
        return Moments(2).project(sketch.impute(values)) if match_moments else values

    values = normalized.project(make_zero_returns(mdp))
    if iterations is None:
        # Several times the number of iterations that a `gamma`-contraction needs to converge.
        limit = min(int(500 + 150 / (1 - mdp.gamma)), MAX_ITERATIONS) if mdp.gamma < 1 else 10_000
        values = find_fixed_point(backup, values, mdp.gamma, tolerance or TOLERANCE, limit, measure)
        return normalized.impute(values)
    require_count("iterations", iterations, 0, 10**9)
    for _ in range(iterations):
        values = backup(values)
    return normalized.impute(values)
