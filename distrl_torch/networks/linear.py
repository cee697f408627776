"""Linear layers, with and without noise."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

MIN_REORDERED_WEIGHTS = 2**18
"""From this weight count, the operand order of a matrix product changes its speed on a CPU."""
MIN_CONVOLUTION_ROWS = 512


class FastLinear(nn.Linear):
    """`nn.Linear`, with large products arranged for the fastest CPU kernels."""

    def forward(self, input: Tensor, units: slice | None = None) -> Tensor:
        """`units` limits the outputs that are computed."""
        weight, bias = self.sample_weights()
        return self.apply_weights(input, *((weight[units], bias[units]) if units else (weight, bias)))

    def sample_weights(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.bias

    def apply_weights(self, input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not input.is_cpu or weight.numel() < MIN_REORDERED_WEIGHTS or torch.compiler.is_exporting():
            return linear(input, weight, bias)
        rows = input.flatten(0, -2)
        if len(rows) < MIN_CONVOLUTION_ROWS:  # with the weights on the left, BLAS repacks only the few rows
            return (weight @ rows.T.contiguous()).T.unflatten(0, input.shape[:-1]) + bias
        pixels = rows[None, None].permute(0, 3, 1, 2)  # a 1x1 convolution goes to oneDNN
        return conv2d(pixels, weight[..., None, None]).flatten(0, 2).T.unflatten(0, input.shape[:-1]) + bias


class NoisyLinear(FastLinear):
    """Factorized Gaussian noise (Fortunato et al. 2018), resampled at each call in training mode."""

    def __init__(self, in_features: int, out_features: int, noise_scale: float) -> None:
        super().__init__(in_features, out_features)
        self.weight_noise = nn.Parameter(torch.full_like(self.weight, noise_scale / in_features**0.5))
        self.bias_noise = nn.Parameter(torch.full_like(self.bias, noise_scale / in_features**0.5))

    def sample_weights(self) -> tuple[Tensor, Tensor]:
        if not self.training:
            return super().sample_weights()
        noise = torch.randn(self.in_features + self.out_features, device=self.weight.device)
        noise = noise.sign() * noise.abs().sqrt()
        input_noise, output_noise = noise.split([self.in_features, self.out_features])
        weight = self.weight.addcmul(self.weight_noise, output_noise.outer(input_noise))
        return weight, self.bias.addcmul(self.bias_noise, output_noise)
