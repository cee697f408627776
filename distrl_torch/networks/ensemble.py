"""Layers of `M` independent networks, as batched matrix products."""

import torch
from torch import Tensor, nn


class EnsembleLinear(nn.Module):
    """`[M, R, inputs]` to `[M, R, outputs]`, initialized like `nn.Linear`."""

    def __init__(self, member_count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(member_count, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(member_count, 1, outputs).uniform_(-bound, bound))

    def forward(self, input: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, input, self.weight)


class EnsembleInput(nn.Module):
    """The first layer, on features and actions that all members share.

    The two are initialized by their own sizes, so that a few action entries count beside many features.
    """

    def __init__(self, member_count: int, feature_count: int, action_size: int, outputs: int) -> None:
        super().__init__()
        parts = [EnsembleLinear(member_count, inputs, outputs) for inputs in (feature_count, action_size)]
        self.weight = nn.Parameter(torch.cat([part.weight for part in parts], 1))
        self.bias = parts[0].bias

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        """`[M, B, outputs]` for actions `[B, D]`, and `[M, B * C, outputs]` for candidates `[B, C, D]`."""
        member_count, count = len(self.weight), features.shape[1]
        if action.dim() == 2:
            inputs = torch.cat([features, action], 1)
            return torch.baddbmm(self.bias, inputs.expand(member_count, -1, -1), self.weight)
        shared = torch.baddbmm(self.bias, features.expand(member_count, -1, -1), self.weight[:, :count])
        hidden = torch.bmm(action.flatten(0, 1).expand(member_count, -1, -1), self.weight[:, count:])
        return (hidden.unflatten(1, action.shape[:2]) + shared.unsqueeze(2)).flatten(1, 2)


class EnsembleHead(EnsembleLinear):
    """The output layer, shaped like a `Head` of one action: `[M * R, ..., F]` to `[M * R, ..., 1, N]`."""

    def forward(self, input: Tensor) -> Tensor:
        member_count, inputs, outputs = self.weight.shape
        return super().forward(input.reshape(member_count, -1, inputs)).view(*input.shape[:-1], 1, outputs)

    def transform_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        """Change the layer so that it emits `matrix @ outputs + offset`."""
        for parameter in (self.weight, self.bias):
            parameter.copy_(parameter @ matrix.T.to(parameter))
        self.bias.add_(offset.to(self.bias))

    def append_output(self) -> None:
        """Give each member one more output, which is 0."""
        for parameter in (self.weight, self.bias):
            parameter.data = nn.functional.pad(parameter, (0, 1))


class FixedLayerNorm(nn.Module):
    """Layer norm without parameters. Constant ones select a CPU kernel that is four times as fast."""

    weight: Tensor
    bias: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.ones(size), persistent=False)
        self.register_buffer("bias", torch.zeros(size), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.layer_norm(input, self.weight.shape, self.weight, self.bias)
