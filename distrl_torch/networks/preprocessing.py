"""Stored frames, `[B, stack_size, *frame_shape]`, to the floats that an encoder takes."""

import torch
from torch import Tensor, nn

from ..specs import MAX_FLOAT32_MAGNITUDE, ObservationSpec


class ImagePreprocessor(nn.Module):
    """Channels-last images in `[-1, 1]`, with the frame stack folded into the channels."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        self.output_shape = (spec.stack_size * spec.frame_shape[0], *spec.frame_shape[1:])
        self.max_value = spec.max_value

    def forward(self, frames: Tensor) -> Tensor:
        images = _interleave_channels(frames).permute(0, 3, 1, 2)
        return images if self.max_value == 1 else images.mul_(1 / self.max_value)

    def update_statistics(self, frames: Tensor) -> None:
        """The scale is fixed, so there are none."""


class FittedImagePreprocessor(ImagePreprocessor):
    """Maps each channel's running range into `[-1, 1]`, with its value nearest to zero at zero."""

    low: Tensor
    high: Tensor
    offset: Tensor
    scale: Tensor

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__(spec)
        initial_values = {"low": torch.inf, "high": -torch.inf, "offset": 0.0, "scale": 1 / spec.max_value}
        for name, value in initial_values.items():
            self.register_buffer(name, torch.full(self.output_shape[:1], value))

    def forward(self, frames: Tensor) -> Tensor:
        # Whole rows are faster to broadcast than a few channels.
        images, width = _interleave_channels(frames), frames.shape[-1]
        rows = images.flatten(2).sub_(self.offset.repeat(width)).mul_(self.scale.repeat(width))
        return rows.view_as(images).permute(0, 3, 1, 2)

    def update_statistics(self, frames: Tensor) -> None:
        axes, stack_size = (0, 1, 3, 4), frames.shape[1]
        self.low.copy_(self.low.minimum(frames.amin(axes).repeat(stack_size)))
        self.high.copy_(self.high.maximum(frames.amax(axes).repeat(stack_size)))
        self.offset.copy_(torch.zeros_like(self.low).clamp(self.low, self.high))
        spread = (self.high - self.offset).maximum(self.offset - self.low)
        magnitude = float(self.high.maximum(-self.low).max()) or self.max_value  # for a constant channel
        self.scale.copy_(1 / torch.where(spread > 0, spread, magnitude))


class VectorPreprocessor(nn.Module):
    """Standardizes continuous entries by running statistics, and one-hot encodes categorical ones."""

    columns: Tensor
    codes: Tensor
    mean: Tensor
    variance: Tensor
    max_deviation: Tensor
    inverse_std: Tensor
    update_count: Tensor
    origin: Tensor | None
    """Subtracted from float64 entries before they are rounded to float32."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        counts = torch.tensor(spec.category_counts * spec.stack_size)
        columns = torch.repeat_interleave(counts.clamp_min(1))
        # A feature is 1 where its column equals its code; code -1 marks a continuous entry.
        codes = [code for count in counts.tolist() for code in (range(count) or [-1])]
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.float32), persistent=False)
        for name in ("mean", "variance", "max_deviation"):
            self.register_buffer(name, torch.zeros(len(counts)))
        self.register_buffer("inverse_std", torch.ones(len(counts)))
        self.register_buffer("update_count", torch.zeros(()))
        origin = torch.zeros(len(counts), dtype=torch.float64) if spec.dtype == "float64" else None
        self.register_buffer("origin", origin)
        self.output_shape = (len(columns),)
        self.has_categories = any(spec.category_counts)

    def forward(self, frames: Tensor) -> Tensor:
        vectors = frames.flatten(1)
        standardized = (self._subtract_origin(vectors) - self.mean) * self.inverse_std
        if not self.has_categories:
            return standardized
        one_hot = vectors.index_select(1, self.columns) == self.codes
        return torch.where(self.codes < 0, standardized.index_select(1, self.columns), one_hot.float())

    def update_statistics(self, frames: Tensor) -> None:
        if self.origin is not None and not self.update_count:
            median = frames.flatten(1).sort(0).values[len(frames) // 2]
            self.origin.copy_(median.where(median.abs() > MAX_FLOAT32_MAGNITUDE, 0))
        vectors, weight = self._subtract_origin(frames.flatten(1)), 1 / self.update_count.add_(1)
        self.mean.lerp_(vectors.double().mean(0).float(), weight)
        self.variance.lerp_((vectors - self.mean).square().mean(0), weight)
        self.max_deviation.copy_(self.max_deviation.maximum((vectors - self.mean).abs().amax(0)))
        # The lower bound keeps the rare values of a nearly constant entry within 8.
        std = self.variance.sqrt().maximum(self.max_deviation / 8)
        magnitude = (self.mean if self.origin is None else self.mean + self.origin.float()).abs()
        self.inverse_std.copy_(1 / torch.where(std > 0, std, magnitude.clamp_min(1)))

    def _subtract_origin(self, vectors: Tensor) -> Tensor:
        return vectors if self.origin is None else (vectors - self.origin).float()


def build_preprocessor(spec: ObservationSpec) -> ImagePreprocessor | VectorPreprocessor:
    if not spec.is_image:
        return VectorPreprocessor(spec)
    return FittedImagePreprocessor(spec) if spec.fits_range else ImagePreprocessor(spec)


def _interleave_channels(frames: Tensor) -> Tensor:
    """New floats, `[B, H, W, C]`. `stack` is several times faster here than a change of memory format."""
    return torch.stack(frames.flatten(1, 2).unbind(1), -1).float()
