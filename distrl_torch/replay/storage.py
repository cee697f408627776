"""Named columns that hold a ring buffer for each stream of time steps."""

from collections.abc import Mapping

import torch
from torch import Tensor

ColumnSpec = tuple[tuple[int, ...], torch.dtype]
ColumnSpecs = Mapping[str, ColumnSpec]
INDEX_COLUMN: ColumnSpec = (), torch.int64


class StreamStorage:
    """Position `p` of stream `s` is at index `s * length + p % length` of each column.

    `cursor`, `[E]`, is each stream's next position. The extra row at `zero_index` holds the padding.
    """

    def __init__(self, specs: ColumnSpecs, stream_count: int, length: int, device: torch.device) -> None:
        self.length, self.zero_index = length, stream_count * length
        # Uninitialized memory is not resident until it is written.
        self.columns = {
            name: torch.empty(self.zero_index + 1, *shape, dtype=dtype, device=device)
            for name, (shape, dtype) in specs.items()
        }
        for column in self.columns.values():
            column[self.zero_index] = 0
        self.columns["first"].fill_(True)  # a frame stack reads this column before position 0
        self.offsets = length * torch.arange(stream_count, device=device)
        self.cursor = torch.zeros_like(self.offsets)

    def to_indices(self, positions: Tensor) -> Tensor:
        """The indices of `positions`, `[..., E]`."""
        return self.offsets + positions % self.length

    def list_indices(self, starts: list[int], stops: list[int]) -> Tensor:
        """The indices of each stream's positions from its start to its stop, stream after stream."""
        ranges = enumerate(zip(starts, stops, strict=True))
        indices = [stream * self.length + torch.arange(*bounds) % self.length for stream, bounds in ranges]
        return torch.cat(indices).to(self.cursor.device)

    def read(self, name: str, indices: Tensor) -> Tensor:
        column = self.columns[name]
        return column.index_select(0, indices.flatten()).view(*indices.shape, *column.shape[1:])
