"""Condition a critic on static CVaR's stock."""

import torch
from torch import Tensor, nn

from ..specs import Observation

CODE_SIZE = 24


class StockCode(nn.Module):
    """Appends a smooth thermometer code of the stock within `bounds` to the features."""

    bounds: Tensor
    centers: Tensor

    def __init__(self, size: int = CODE_SIZE) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.tensor([-1.0, 1.0]))
        self.register_buffer("centers", torch.linspace(0, 1, size), persistent=False)

    def encode_stock(self, stock: Tensor) -> Tensor:
        low, high = self.bounds
        position = ((stock - low) / (high - low)).clamp(0, 1)
        return ((position.unsqueeze(-1) - self.centers) * len(self.centers)).tanh()

    def forward(self, features: Tensor, observation: Observation) -> Tensor:
        return torch.cat([features, self.encode_stock(observation["stock"])], -1)


class StockEmbedding(StockCode):
    """Feature-wise linear modulation by the code."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(CODE_SIZE, 2 * feature_count)

    def forward(self, features: Tensor, observation: Observation) -> Tensor:
        gain, shift = self.modulation(self.encode_stock(observation["stock"])).chunk(2, -1)
        return torch.addcmul(shift, features, 1 + gain)
