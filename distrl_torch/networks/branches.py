"""A preprocessor and an encoder for each component of an observation."""

import copy

import torch
from torch import Tensor, nn

from ..errors import UsageError, require
from ..specs import MIN_PIXELS_SIZE, ObservationSpec
from .encoders import MLP, Encoder, Nature, SmallConv
from .heads import MixedPrecision
from .preprocessing import build_preprocessor


class Branch(nn.Module):
    """One component's frames to `[B, feature_count]`."""

    def __init__(self, spec: ObservationSpec, encoder: Encoder, bfloat16: bool) -> None:
        super().__init__()
        self.preprocessor = build_preprocessor(spec)
        input_shape = self.preprocessor.output_shape
        module = copy.deepcopy(encoder).cpu() if isinstance(encoder, nn.Module) else encoder(input_shape)
        self.encoder = MixedPrecision(module, bfloat16=bfloat16).eval()
        try:
            _, *shape = self.encoder(torch.zeros(1, *input_shape)).shape
        except RuntimeError as error:
            raise UsageError(
                f"The encoder must accept float32 inputs of shape [batch, *{list(input_shape)}]: {error}"
            ) from error
        require(len(shape) == 1, f"An encoder must return [batch, features], not [batch, *{shape}].")
        self.feature_count: int = shape[0]

    def forward(self, frames: Tensor) -> Tensor:
        return self.encoder(self.preprocessor(frames))


def choose_encoder(spec: ObservationSpec, main_spec: ObservationSpec, main_encoder: Encoder) -> Encoder:
    """`main_encoder` serves each component with the shape of the main one. The others get a default."""
    if (spec.stack_size, spec.frame_shape) == (main_spec.stack_size, main_spec.frame_shape):
        return main_encoder
    return choose_default_encoder(spec)


def choose_default_encoder(spec: ObservationSpec) -> Encoder:
    if not spec.is_image:
        return MLP()
    return Nature() if min(spec.frame_shape[1:]) >= MIN_PIXELS_SIZE else SmallConv()
