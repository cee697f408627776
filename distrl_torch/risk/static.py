"""The CVaR of the whole discounted return. `memory/stock.py` has the method."""

from dataclasses import dataclass

from torch import Tensor

from ..distributions import Distribution
from ..errors import Level
from .base import Risk
from .distortions import CVaR


@dataclass(frozen=True)
class StaticCVaR(Risk):
    """Maximize the mean of the worst `alpha` fraction of episodes. On one distribution it equals `CVaR`."""

    alpha: Level

    def __call__(self, returns: Distribution | Tensor) -> Tensor:
        return CVaR(self.alpha)(returns)
