"""The base of the sources that draw other batches from a replay."""

from dataclasses import dataclass

import torch

from .buffer import ReplayBuffer
from .samplers import Sampler


@dataclass(frozen=True)
class ReplayView:
    replay: ReplayBuffer

    @property
    def can_sample(self) -> bool:
        return self.replay.can_sample

    @property
    def sampler(self) -> Sampler:
        return self.replay.sampler

    @property
    def device(self) -> torch.device:
        return self.replay.device
