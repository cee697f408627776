"""Encoders. Each is a factory: called with an input shape, it builds a module that returns `[B, F]`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from ..errors import require, require_count

Encoder = Callable[[tuple[int, ...]], nn.Module] | nn.Module
"""A factory, or a module to copy."""


@dataclass(frozen=True)
class MLP:
    """`depth` linear layers of `width` units."""

    width: int = 128
    depth: int = 1
    layer_norm: bool = True

    def __post_init__(self) -> None:
        require_count("width", self.width, 1, 16_384)
        require_count("depth", self.depth, 1, 32)

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        layers: list[nn.Module] = [nn.Flatten()] if len(shape) > 1 else []
        for inputs in [math.prod(shape)] + [self.width] * (self.depth - 1):
            layers.append(nn.Linear(inputs, self.width))
            if self.layer_norm:
                layers.append(nn.LayerNorm(self.width))
            layers.append(nn.ReLU(inplace=True))
        return nn.Sequential(*layers)


@dataclass(frozen=True)
class Flatten:
    """No layers: the features are the preprocessed observation."""

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        return nn.Flatten()


@dataclass(frozen=True)
class SmallConv:
    """One 3x3 convolution, as in MinAtar (Young and Tian 2019)."""

    channels: int = 16

    def __post_init__(self) -> None:
        require_count("channels", self.channels, 1, 1024)

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        _require_image(shape, 3)
        return nn.Sequential(nn.Conv2d(shape[0], self.channels, 3), nn.ReLU(inplace=True), _Flatten())


@dataclass(frozen=True)
class Nature:
    """The three convolutions of DQN (Mnih et al. 2015)."""

    def __call__(self, shape: tuple[int, ...]) -> nn.Sequential:
        _require_image(shape, 36)
        return nn.Sequential(
            nn.Conv2d(shape[0], 32, 8, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(inplace=True),
            _Flatten(),
        )


@dataclass(frozen=True)
class Contrast(Nature):
    """`Nature`, with the first filters reparametrized to weigh contrast 64 times as much as brightness.

    The function class is the same, but a uniform background no longer dominates a small object's signal.
    """

    def __call__(self, shape: tuple[int, ...]) -> nn.Sequential:
        layers = super().__call__(shape)
        _reparametrize_filters(layers[0])
        return layers


@dataclass(frozen=True)
class Impala:
    """The residual network of IMPALA (Espeholt et al. 2018), `width` times as wide, pooled to 6x6."""

    width: int = 2
    spectral_norm: bool = True

    def __post_init__(self) -> None:
        require_count("width", self.width, 1, 16)

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        _require_image(shape, 3)
        layers: list[nn.Module] = []
        inputs = shape[0]
        for channels in (16 * self.width, 32 * self.width, 32 * self.width):
            layers += _build_stage(inputs, channels, self.spectral_norm)
            inputs = channels
        # At 84x84 the two poolings are equal, but only the first has a deterministic gradient on CUDA.
        pool = nn.MaxPool2d(3, 2, padding=1) if shape[1:] == (84, 84) else nn.AdaptiveMaxPool2d(6)
        return nn.Sequential(*layers, nn.ReLU(), pool, _Flatten())


@dataclass(frozen=True)
class Hybrid:
    """The first layer of `Contrast`, which has stride 4, then the last stage of IMPALA's network."""

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        _require_image(shape, 4)
        first = _reparametrize_filters(nn.Conv2d(shape[0], 32, 8, stride=4, padding=2))
        return nn.Sequential(first, nn.ReLU(inplace=True), *_build_stage(32, 32), nn.ReLU(), _Flatten())


def _build_stage(inputs: int, channels: int, use_spectral_norm: bool = False) -> list[nn.Module]:
    """A convolution, max pooling with stride 2, and two residual blocks."""
    pooled = nn.Conv2d(inputs, channels, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)
    return [*pooled, _ResidualBlock(channels, use_spectral_norm), _ResidualBlock(channels, use_spectral_norm)]


def _reparametrize_filters(convolution: nn.Module) -> nn.Module:
    return parametrize.register_parametrization(convolution, "weight", _ContrastParametrization())


class _ContrastParametrization(nn.Module):
    def forward(self, filters: Tensor) -> Tensor:
        brightness = filters.mean((1, 2, 3), keepdim=True)
        return 4 * (filters - brightness) + brightness / 16


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, use_spectral_norm: bool) -> None:
        super().__init__()
        convolutions = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        first, second = map(spectral_norm, convolutions) if use_spectral_norm else convolutions
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, images: Tensor) -> Tensor:
        return images + self.branch(images)


class _Flatten(nn.Module):
    """Flatten in channels-last order, which needs no copy."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)


def _require_image(shape: tuple[int, ...], min_size: int) -> None:
    require(
        len(shape) == 3 and min(shape[1:]) >= min_size,
        f"This encoder needs images of at least {min_size}x{min_size}, not inputs of shape {shape}: "
        "use encoder=auto.",
    )
