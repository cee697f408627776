"""Fixed-point solvers."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, bicgstab
from torch import Tensor

from ..errors import UsageError

TOLERANCE = 1e-13
ROUNDING_THRESHOLD = 1e-11
"""A change below this that has stopped decreasing is treated as rounding error."""
MAX_ITERATIONS = 50_000

Operator = Callable[[Tensor], Tensor]


def find_fixed_point(
    operator: Operator,
    values: Tensor,
    gamma: float,
    tolerance: float,
    limit: int = MAX_ITERATIONS,
    measure: Operator = lambda values: values,
) -> Tensor:
    """Iterate `operator` until a `gamma`-contraction's error bound on `measure` is within `tolerance`."""
    threshold, min_change, stall_count = tolerance * max(1 - gamma, 1e-3), math.inf, 0
    current = measure(values)
    for _ in range(limit):
        previous, current = current, measure(values := operator(values))
        change = float((current - previous).abs().max() / current.abs().max().clamp_min(1))
        min_change, stall_count = min(min_change, change), 0 if change < min_change else stall_count + 1
        if change <= threshold or (stall_count > 20 and change < ROUNDING_THRESHOLD):
            return values
    raise UsageError(
        f"The values did not converge in {limit:,} iterations (the last change was {change:.2g}). With "
        "gamma = 1 the returns may be unbounded; otherwise increase tolerance=, or set iterations=."
    )


def solve_linear(linear: Operator, constant: Tensor, x0: Tensor, gamma: float, tolerance: float) -> Tensor:
    """Solve `x = linear(x) + constant` with BiCGSTAB, then refine by fixed-point iteration."""

    def apply_affine(x: Tensor) -> Tensor:
        return linear(x) + constant

    def matvec(flat: np.ndarray) -> np.ndarray:
        return flat - linear(torch.from_numpy(flat).view_as(x0)).flatten().numpy()

    residual, size = (apply_affine(x0) - x0).flatten().numpy(), x0.numel()
    with np.errstate(all="ignore"):
        operator = LinearOperator((size, size), matvec, dtype=float)
        correction, _ = bicgstab(operator, residual, rtol=tolerance * max(1 - gamma, 1e-3), maxiter=300)
    solution = x0 + torch.from_numpy(correction).view_as(x0)
    improved = (apply_affine(solution) - solution).abs().max() < abs(residual).max()  # BiCGSTAB can fail
    return find_fixed_point(apply_affine, solution if improved else x0, gamma, tolerance)
