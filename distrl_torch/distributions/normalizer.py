"""The affine map between returns in reward units and the normalized range that sketches use."""

import torch
from torch import Tensor, nn

from .base import Distribution

NORMALIZED_BOUND = 4.0
"""Normalized returns lie in `[-NORMALIZED_BOUND, NORMALIZED_BOUND]`."""


class ReturnNormalizer(nn.Module):
    """A return is `shift + scale * normalized`."""

    shift: Tensor
    scale: Tensor

    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros((), dtype=dtype))
        self.register_buffer("scale", torch.ones((), dtype=dtype))

    def unnormalize(self, normalized: Distribution) -> Distribution:
        return normalized.affine(self.shift, self.scale)

    def normalize(self, returns: Distribution) -> Distribution:
        return returns.affine(-self.shift / self.scale, self.scale.reciprocal())

    def set_range(self, low: float, high: float) -> tuple[float, float]:
        """Normalize `[low, high]`. Returns the `shift, scale` that map old normalized values to new."""
        old_shift, old_scale = float(self.shift), float(self.scale)
        shift = float(self.shift.fill_((low + high) / 2))
        scale = float(self.scale.fill_((high - low) / (2 * NORMALIZED_BOUND)))
        return (old_shift - shift) / scale, old_scale / scale
