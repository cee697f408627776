"""Verify that the replay can rebuild the stacks of frames that a probe inferred."""

import numpy as np

from ..errors import EnvError
from ..specs import ObservationSpec, TimeStep


def require_stack_order(spec: ObservationSpec, previous: np.ndarray, time_step: TimeStep[np.ndarray]) -> None:
    """`previous` holds the stacks before `time_step`, `[E, stack_size, *frame_shape]`."""
    final = time_step.final_observation[spec.name]
    is_shifted = all(
        np.array_equal(final[row, :-1], previous[row, 1:]) for row in time_step.valid.nonzero()[0]
    )
    initial = time_step.observation[spec.name][time_step.done]
    if is_shifted and len(initial):
        initial = initial.reshape(len(initial), previous.shape[1], -1)
        is_shifted = bool(
            (initial[:, :-1] == (initial[:, -1:] if spec.padding == "reset" else spec.padding)).all()
        )
    if not is_shifted:
        raise EnvError(
            f"The observation began as a stack of {previous.shape[1]} frames, stored once, but its older "
            "frames have now changed. Set the environment's metadata['stacks_frames'] = False, which stores "
            "whole observations, and start a new run."
        )
