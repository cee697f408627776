"""The acting loop, with a tensor environment's step inside its captured function."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..capture import CapturedFunction, DeviceCalls
from ..specs import TimeStep, map_arrays
from ..tensor_envs import TensorVectorEnv, require_valid_step
from .collector import Collector, make_initial_step


class TensorCollector(Collector):
    """`create_env` must always return the same environment, and any `replay` must be on its device.

    `env_step` steps it, writes the replay and acts. The host only reads the result.
    """

    env: TensorVectorEnv

    @functools.cached_property
    def env_step(self) -> CapturedFunction:
        return CapturedFunction(self._run_env_step, self.device_step.backend)

    def restore(self) -> bool:
        if (is_restored := super().restore()) and self.host_step is None:
            self._allocate_buffers(make_initial_step(self.env.get_observation()))
        return is_restored

    def begin_step(self) -> None:
        self.stream.synchronize()

    def finish_step(self) -> DeviceCalls[TimeStep[np.ndarray]]:
        with self.stream.activate():
            yield self.env_step
        self.stream.synchronize()
        return require_valid_step(map_arrays(np.ndarray.copy, self.step_arrays))

    @torch.inference_mode()
    def _run_env_step(self) -> None:
        time_step: Any = self.env.advance(self.action)
        self.record_and_act(time_step)
        self._download_decision()
        map_arrays(functools.partial(Tensor.copy_, non_blocking=True), self.host_step, time_step)
