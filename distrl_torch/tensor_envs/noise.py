"""Counter-based random numbers, so that an episode's noise depends on no other episode or device."""

import torch
from torch import Tensor

# The constants of SplitMix64 (Steele, Lea and Flood 2014), as signed integers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def compute_bits(seed: Tensor, positions: Tensor) -> Tensor:
    """The outputs at `positions` of the SplitMix64 stream that starts from `seed`. All are int64."""
    bits = seed + positions * INCREMENT
    for shift, multiplier in MIXING_ROUNDS:
        bits = (bits ^ _shift_right(bits, shift)) * multiplier
    return bits ^ _shift_right(bits, 31)


def compute_uniform(seed: Tensor, positions: Tensor) -> Tensor:
    """The same stream as float64 in the open interval `(0, 1)`."""
    return (compute_bits(seed, positions) >> 12).to(torch.float64).add_(2**51 + 0.5).mul_(2**-52)


def _shift_right(bits: Tensor, count: int) -> Tensor:
    """A logical shift. That of a signed tensor is arithmetic."""
    return (bits >> count) & (2 ** (64 - count) - 1)
