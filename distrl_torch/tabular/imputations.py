"""Alternatives to `Sketch.impute`, for `evaluate(..., imputation=)`."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..distributions import Atoms
from ..errors import require_count
from ..sketches import Categorical, Expectiles, Sketch
from .dp import Imputation


def as_samples(values: Tensor) -> Atoms:
    """Treat `values` as equally likely samples. Exact for evenly spaced quantiles, not for expectiles."""
    return Atoms.of(values)


def fit_categorical(sketch: Categorical, particles: int) -> Imputation:
    """Fit equally weighted particles by the L1 error of their categorical projection (example 8.16)."""

    def compute_loss(atoms: Atoms, values: Tensor) -> Tensor:
        return (sketch.project(atoms) - values).abs().sum(-1)

    return _build_imputation(sketch, particles, compute_loss)


def fit_expectiles(sketch: Expectiles, particles: int) -> Imputation:
    """Fit equally weighted particles by the squared gradient of the expectile loss (equation 8.15)."""

    def compute_loss(atoms: Atoms, values: Tensor) -> Tensor:
        errors = values.unsqueeze(-1) - atoms.values.unsqueeze(-2)
        weights = ((errors > 0).to(errors) - sketch.levels.like(errors).unsqueeze(-1)).abs()
        return (weights * errors).mean(-1).square().sum(-1)

    return _build_imputation(sketch, particles, compute_loss)


def _build_imputation(sketch: Sketch, particles: int, loss: Callable[[Atoms, Tensor], Tensor]) -> Imputation:
    """Minimize `loss`, starting near the exact imputation. Uses Adam, since `loss` is not smooth."""
    require_count("particles", particles, 1, 10_000)

    @torch.enable_grad()
    def impute(values: Tensor) -> Atoms:
        exact = sketch.impute(values).atoms()
        levels, max_std = (torch.arange(particles).to(values) + 0.5) / particles, float(exact.std().max())
        normal = Atoms.of(torch.special.ndtri(levels)).affine(exact.mean(), exact.std()).values
        # Averaging with normal quantiles breaks ties: identical particles would get identical gradients.
        points = ((exact.quantiles(levels) + normal) / 2).requires_grad_()
        optimizer = torch.optim.Adam([points], betas=(0.8, 0.9))
        for step in range(200):
            optimizer.param_groups[0]["lr"] = 0.05 * max_std * 0.96**step
            optimizer.zero_grad()
            loss(Atoms.of(points), values).sum().backward()
            optimizer.step()
        return Atoms.of(points.detach())

    return impute
