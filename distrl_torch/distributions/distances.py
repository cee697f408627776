"""Exact distances between distributions. Batches broadcast."""

import math

import torch
from torch import Tensor

from ..errors import require
from .atoms import Atoms
from .base import Distribution


def wasserstein(first: Distribution, second: Distribution, p: float = 1) -> Tensor:
    """The `L_p` distance between the quantile functions; `p` may be `math.inf`."""
    require(p >= 1, f"p must be at least 1, not {p}.")
    a, b = _broadcast_atoms(first, second)
    edges = torch.cat([a.probs.cumsum(-1), b.probs.cumsum(-1)], -1).sort(-1).values
    widths = edges.diff(prepend=torch.zeros_like(edges[..., :1]))
    levels = edges - widths / 2
    differences = (a.quantiles(levels) - b.quantiles(levels)).abs()
    if math.isinf(p):
        return (differences * (widths > 64 * torch.finfo(widths.dtype).eps)).amax(-1)
    return (widths * differences**p).sum(-1) ** (1 / p)


def cramer(first: Distribution, second: Distribution) -> Tensor:
    """The `L_2` distance between the CDFs."""
    return squared_cramer(*_broadcast_atoms(first, second)).sqrt()


def squared_cramer(first: Atoms, second: Atoms) -> Tensor:
    """The squared Cramér distance for equal batch shapes. Differentiable where atoms coincide."""
    (a, p), (b, q) = (torch.broadcast_tensors(z.values, z.probs) for z in (first, second))
    signed = Atoms(torch.cat([a, b], -1), torch.cat([p, -q], -1)).sorted()
    return (signed.probs.cumsum(-1)[..., :-1] ** 2 * signed.values.diff()).sum(-1)


def _broadcast_atoms(first: Distribution, second: Distribution) -> tuple[Atoms, Atoms]:
    """Convert `first` and `second` to sorted atoms with the same batch shape and dtype."""
    zero = torch.zeros_like(first.mean() + second.mean())
    a, b = (z.atoms().affine(zero, 1.0) for z in (first, second))
    a, b = (Atoms(z.values.to(zero), z.probs.to(zero)).sorted() for z in (a, b))
    return a, b
