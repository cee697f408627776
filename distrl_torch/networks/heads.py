"""The linear layers between an encoder's features and each action's outputs."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .linear import FastLinear, NoisyLinear


@dataclass(frozen=True)
class Architecture:
    hidden_size: int
    dueling: bool = False
    noisy: bool = False
    layer_norm: bool = False
    bfloat16: bool = False
    noise_scale: float = 0.5
    depth: int = 2
    """The hidden layers of each member of a `ContinuousCritic`."""
    member_count: int = 1
    recurrent_size: int = 0
    """The units of a GRU on the encoder's features; 0 for none."""


class MixedPrecision(nn.Sequential):
    """Layers that may train in bfloat16. Their output, and so every distribution, is float32."""

    def __init__(self, *layers: nn.Module, bfloat16: bool) -> None:
        super().__init__(*layers)
        self.uses_bfloat16 = bfloat16

    def forward(self, input: Tensor) -> Tensor:
        if not (self.uses_bfloat16 and self.training):
            return super().forward(input)
        # Autocast's weight cache would be stale inside a CUDA graph.
        with torch.autocast(input.device.type, torch.bfloat16, cache_enabled=False):
            return super().forward(input).float()


class Head(nn.Module):
    """A hidden layer and an output layer: `[..., F]` to `[..., A, N]`, where `output_shape` is `(A, N)`."""

    def __init__(self, feature_count: int, output_shape: tuple[int, int], architecture: Architecture) -> None:
        super().__init__()
        noisy_linear = functools.partial(NoisyLinear, noise_scale=architecture.noise_scale)
        linear, size = noisy_linear if architecture.noisy else FastLinear, architecture.hidden_size
        norm = [nn.LayerNorm(size)] if architecture.layer_norm else []
        self.hidden = MixedPrecision(
            linear(feature_count, size), *norm, nn.ReLU(inplace=True), bfloat16=architecture.bfloat16
        )
        self.output = linear(size, output_shape[0] * output_shape[1])
        self.output_shape = output_shape

    def forward(self, features: Tensor, last_only: bool = False) -> Tensor:
        """With `last_only`, it computes only the last output of each action: `[..., A, 1]`."""
        action_count, size = self.output_shape
        units = slice(size - 1, None, size) if last_only else None
        return self.output(self.hidden(features), units).unflatten(-1, (action_count, -1))

    def transform_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        """Change the output layer so that it emits `matrix @ outputs + offset`."""
        for parameter in self.output.parameters():
            rows = parameter.view(*self.output_shape, -1)
            rows.copy_(matrix.to(rows) @ rows)
        self.output.bias.view(self.output_shape).add_(offset.to(self.output.bias))

    def append_output(self) -> None:
        """Give each action one more output, which is 0."""
        for parameter in self.output.parameters():
            rows = pad(parameter.view(*self.output_shape, -1), (0, 0, 0, 1))
            parameter.data = rows.view(-1, *parameter.shape[1:])
        self.output_shape = self.output_shape[0], self.output_shape[1] + 1
        self.output.out_features = len(self.output.bias)

    def reset_inactive_units(self, features: Tensor) -> None:
        """Reset the layer norm of each hidden unit that no row of `features` activates, and keep the outputs.

        Noisy targets can deactivate every unit, after which only the output biases learn.
        """
        if isinstance(norm := self.hidden[1], nn.LayerNorm):
            is_inactive = (self.hidden(features) == 0).all(0)
            norm.weight.masked_fill_(is_inactive, 1)
            norm.bias.masked_fill_(is_inactive, 0)
            self.output.weight.masked_fill_(is_inactive, 0)


class DuelingHead(nn.Module):
    """A state's outputs plus each action's centered advantage (Wang et al. 2016)."""

    def __init__(self, feature_count: int, output_shape: tuple[int, int], architecture: Architecture) -> None:
        super().__init__()
        self.value = Head(feature_count, (1, output_shape[1]), architecture)
        self.advantage = Head(feature_count, output_shape, architecture)

    def forward(self, features: Tensor, last_only: bool = False) -> Tensor:
        advantage = self.advantage(features, last_only)
        return advantage + (self.value(features, last_only) - advantage.mean(-2, keepdim=True))

    def transform_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        self.value.transform_outputs(matrix, offset)
        self.advantage.transform_outputs(matrix, torch.zeros_like(offset))

    def append_output(self) -> None:
        self.value.append_output()
        self.advantage.append_output()
