"""A sketch whose spread has its own scale in each state."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Distribution
from .base import Sketch

GAIN_SLOPE = 4.0
"""The gain's logit for each unit of its output, so that it spans orders of magnitude within one fit."""
MIN_GAIN, MAX_GAIN = 1e-6, 2.0
"""A higher gain would amplify noise in place of an outcome that is too rare for the inner sketch."""
MIN_STD = 1e-6
"""In normalized returns, whose float32 steps are up to 5e-7."""
MAX_VARIANCE_RATIO = 1e6


@dataclass(frozen=True)
class Scaled(Sketch):
    """The outputs of `inner` and then a gain, which scales the imputed distribution about its mean.

    All states share one return normalization, so `inner` alone blurs a distribution that is far narrower
    than the range of returns. The gain is fitted to the variance. Where it is below 1, `inner` learns targets
    that are magnified by its inverse.
    """

    inner: Sketch

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.inner.size + 1

    def decode(self, outputs: Tensor) -> Tensor:
        gain = MIN_GAIN + MAX_GAIN * (GAIN_SLOPE * outputs[..., -1:]).sigmoid()
        return torch.cat([self.inner.decode(outputs[..., :-1]), gain], -1)

    def impute(self, values: Tensor) -> Distribution:
        unscaled = self.inner.impute(values[..., :-1])
        return _scale_about(unscaled, unscaled.mean(), values[..., -1])

    def project(self, target: Distribution) -> Tensor:
        values = self.inner.project(target)
        return torch.cat([values, torch.ones_like(values[..., :1])], -1)

    def loss(self, outputs: Tensor, target: Distribution) -> Tensor:
        """Adds the gradients of a Gaussian likelihood, with the mean's multiplied by the standard deviation.

        Both are then independent of the state's scale (beta-NLL at 0.5; Seitzer et al. 2022).
        """
        values = self.decode(outputs)
        predicted = self.impute(values)
        with torch.no_grad():
            mean, std = predicted.mean(), predicted.std().clamp_min(MIN_STD)
            variance_ratio = (target.moment(2, about=mean) / std**2).clamp_max(MAX_VARIANCE_RATIO)
            magnified = self.inner.prepare_target(
                _scale_about(target, mean, 1 / values[..., -1].clamp_max(1))
            )
        gain_loss = values[..., -1].log() * (1 - variance_ratio) * (std > MIN_STD)
        mean_loss = (predicted.mean() - target.mean()) ** 2 / std
        return self.inner.loss(outputs[..., :-1], magnified) + mean_loss + gain_loss


def _scale_about(distribution: Distribution, center: Tensor, factor: Tensor) -> Distribution:
    """Two maps, since one would cancel in float32 at a large `factor`."""
    return distribution.affine(-center, 1.0).affine(center, factor)
