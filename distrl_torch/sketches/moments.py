"""The first moments, which are Bellman closed (section 8.2)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Distribution, to_distribution
from ..distributions.moments import FromMoments
from ..errors import require_count
from .base import Sketch


@dataclass(frozen=True)
class Moments(Sketch):
    """The mean and the central moments up to order `size`. `Moments(1)` is plain DQN.

    The network outputs the standard deviation instead of the variance, for uniform precision across scales.
    """

    size: int = 4

    def __post_init__(self) -> None:
        require_count("size (the number of moments)", self.size, 1, 4)

    def decode(self, outputs: Tensor) -> Tensor:
        variance = outputs[..., 1:2].clamp_min(0) ** 2
        return torch.cat([outputs[..., :1], variance, outputs[..., 2:]], -1)

    def impute(self, values: Tensor) -> FromMoments:
        mean, *central = values.unbind(-1)
        return FromMoments(mean, tuple(central))

    def project(self, target: Distribution) -> Tensor:
        mean = target.mean()
        return torch.stack([mean, *(target.moment(k, mean) for k in range(2, self.size + 1))], -1)

    def loss(self, outputs: Tensor, target: Distribution | Tensor) -> Tensor:
        """Squared errors against the binomial target, taken about the predicted mean.

        The predicted mean does not depend on the sampled outcome, so the target is unbiased.
        Unlike raw moments, it avoids catastrophic cancellation in float32.
        """
        target = to_distribution(target, outputs)
        mean, *higher_outputs = outputs.unbind(-1)
        loss = (mean - target.mean()) ** 2
        for order, output in enumerate(higher_outputs, 2):
            moment = target.moment(order, about=mean.detach())
            if order == 2:  # a damped Newton step to the square root, which is linear in the target
                std = output.detach()
                moment = std + (moment - std * std.abs()) / (2 * std.abs() + 0.5)
            loss = loss + (output - moment) ** 2 / 30 ** (order - 2)
        return loss

    def conversion(self, shift: float, scale: float) -> tuple[Tensor, Tensor]:
        powers = torch.tensor([1, 1, 3, 4][: self.size], dtype=torch.float64)
        return (scale**powers).diag(), shift * torch.eye(self.size, dtype=torch.float64)[0]
