"""Batches of consecutive transitions, with the rows that a recurrent network unrolls to reach them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..specs import Batch, Observation, Windows, map_arrays
from .buffer import ReplayBuffer
from .view import ReplayView


@dataclass(frozen=True)
class WindowSampler(ReplayView):
    """A window has `burn_in` rows, then `length` transitions, then the rows from which they bootstrap.

    It starts from the state that the actor had there, as in R2D2 (Kapturowski et al. 2019), and may span
    episodes. A row in it that is no transition, or is older than the replay, has weight 0.
    """

    length: int
    burn_in: int

    def sample(self, count: int) -> tuple[Tensor, Batch]:
        """About `count` transitions, in whole windows."""
        replay, ring_length = self.replay, self.replay.storage.length
        # Rejecting windows that end at an episode's first row would favor the transitions of long episodes.
        ends = self.sampler.sample_rows(max(count // self.length, 1)).unsqueeze(1)
        offsets = torch.arange(-self.burn_in - self.length, replay.n_step, device=ends.device)
        windows = read_windows(replay, ends, offsets)
        transitions = slice(self.burn_in + 1, self.burn_in + 1 + self.length)
        is_transition = ~(windows.is_initial | windows.first)[:, transitions]
        indices = windows.rows[:, transitions].where(is_transition, ends).flatten()
        batch = replay.gather(indices, is_transition.flatten().float())

        def locate_rows(observation: Observation) -> Observation:
            rows = observation["row"]
            distances = (rows.view(len(ends), -1) - (ends + offsets[0])) % ring_length
            return observation | {"window_offset": distances.clamp_max(len(offsets) - 1).view_as(rows)}

        return indices, batch._replace(
            observation=locate_rows(batch.observation),
            next_observation=locate_rows(batch.next_observation),
            windows=windows,
        )


def read_windows(replay: ReplayBuffer, anchors: Tensor, offsets: Tensor) -> Windows:
    """The rows at consecutive `offsets`, `[L]`, from `anchors`, `[W, 1]`. A stream's oldest row pads them."""
    ring_length = replay.storage.length
    streams = anchors // ring_length
    oldest = replay.sampler.start[streams] - 1
    ages = ((anchors - oldest) % ring_length + offsets).clamp_min(0)
    rows = streams * ring_length + (oldest + ages) % ring_length
    observation = replay.gather_observations(rows.flatten(), 0)
    # A row stores the state in which its action was chosen, which is the state after the row before it.
    second_rows = streams * ring_length + (rows[:, :1] + 1) % ring_length
    return Windows(
        rows=rows,
        observation=map_arrays(lambda array: array.unflatten(0, rows.shape), observation),
        initial_state=replay.storage.read("recurrent", second_rows.squeeze(1)),
        first=replay.storage.read("first", rows),
        is_initial=ages == 0,
    )
