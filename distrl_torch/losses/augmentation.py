"""Random shifts (Kostrikov, Yarats and Fergus 2021) of half of a batch (Hansen, Su and Wang 2021)."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def random_shift(frames: Tensor, max_shift: int) -> Tensor:
    """Shift the odd rows of `[B, ..., H, W]` by up to `max_shift` pixels each way, replicating the edges.

    Shifted rows reduce overfitting, and the even rows keep absolute positions easy to learn.
    """
    images = frames.flatten(1, -3)
    padded = pad(images, (max_shift,) * 4, mode="replicate").contiguous()
    offsets = torch.randint(2 * max_shift + 1, (2, len(frames)), device=frames.device)
    offsets[:, ::2].fill_(max_shift)
    top, left = offsets
    batch_stride, channel_stride, row_stride, _ = padded.stride()
    corners = torch.arange(len(frames), device=frames.device) * batch_stride + top * row_stride + left
    # A strided view of the crop at every corner copies whole rows, which is faster than gathering pixels.
    corner_count = (len(frames) - 1) * batch_stride + 2 * max_shift * (row_stride + 1) + 1
    crops = padded.as_strided((corner_count, *images.shape[1:]), (1, channel_stride, row_stride, 1))
    return crops.index_select(0, corners).view_as(frames)
