"""The encoding of an `EnvSpec`, as batched tensor operations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..envs import EnvSpec
from ..envs.arrays import split_checksum
from ..envs.box_actions import BoxActionSpec
from ..specs import Observation


class TensorCodec(nn.Module):
    actions: Tensor
    """The action of each index, or the bounds of a Box."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec
        table = spec.action.bounds if isinstance(spec.action, BoxActionSpec) else spec.action.table
        self.register_buffer("actions", torch.from_numpy(table))
        for index, array in enumerate(spec.arrays):
            self.register_buffer(f"starts_{index}", torch.tensor(array.starts) if any(array.starts) else None)

    def encode_arrays(self, values: Sequence[Tensor], as_float: bool = False) -> Observation:
        """`values` has a batch for each of `spec.arrays`. With `as_float`, images become float32 too."""
        observation = {}
        for spec, members in self.spec.component_arrays:
            dtype = torch.float32 if as_float and spec.dtype != "float64" else getattr(torch, spec.dtype)
            indices = map(self.spec.arrays.index, members)
            rows = [self._flatten_array(index, values[index]).to(dtype) for index in indices]
            observation[spec.name] = torch.cat(rows, 1).reshape(-1, spec.stack_size, *spec.frame_shape)
        return observation

    def decode_actions(self, encoded: Tensor) -> Tensor:
        if not self.spec.is_continuous:
            return self.actions[encoded]
        (low, high), dtype = self.actions, getattr(torch, self.spec.action.dtype)
        values = (low + (high - low) * (encoded.double() + 1) / 2).clamp(low, high)
        values = values if dtype.is_floating_point else values.round()
        return values.to(dtype).reshape(-1, *self.spec.action.shape)

    def _flatten_array(self, index: int, values: Tensor) -> Tensor:
        """The batched counterpart of `ArraySpec.read_array`, `[B, array.size]`."""
        array, starts = self.spec.arrays[index], getattr(self, f"starts_{index}")
        if array.is_text:
            return torch.stack(split_checksum(values), 1)
        rows = (values.movedim(-1, -3) if array.channels_last else values).reshape(-1, array.size)
        return rows if starts is None else rows - starts
