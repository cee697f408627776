"""An agent's own state of torch's global generators and settings."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ..seeds import derive_seed


class RngState:
    """Inside `activate`, torch's generators, threads, cuDNN flags and CUDA device are the agent's own.

    So every random draw, even in a user's module, depends on `seed` alone and affects no other code.
    """

    def __init__(self, seed: int, device: torch.device, threads: int | None) -> None:
        self.seed, self.device, self.threads = seed, device, threads
        self.generators = {"cpu": torch.default_generator}
        if device.type == "cuda":
            torch.cuda.init()
            self.generators["cuda"] = torch.cuda.default_generators[device.index]
            self.generators["cuda_actor"] = torch.Generator(device)
        self.states: dict[str, torch.Tensor] = {}

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        cudnn: Any = torch.backends.cudnn
        outer_states, outer_threads = self._get_states(), torch.get_num_threads()
        # Reading `cudnn.allow_tf32` raises once a process has set `fp32_precision`, so only this is used.
        outer_flags = cudnn.deterministic, cudnn.conv.fp32_precision
        for name, generator in self.generators.items():
            if name in self.states:
                generator.set_state(self.states[name])
            else:
                generator.manual_seed(derive_seed(self.seed, name))
        _set_threads(self.threads or outer_threads)
        cudnn.deterministic, cudnn.conv.fp32_precision = True, "tf32"
        try:
            with torch.cuda.device(self.device if self.device.type == "cuda" else -1):
                yield
        finally:
            self.states = self._get_states()
            cudnn.deterministic, cudnn.conv.fp32_precision = outer_flags
            for name, generator in self.generators.items():
                generator.set_state(outer_states[name])
            _set_threads(outer_threads)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.states)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.states = dict(state)

    def _get_states(self) -> dict[str, torch.Tensor]:
        return {name: generator.get_state() for name, generator in self.generators.items()}


def _set_threads(count: int) -> None:
    if count != torch.get_num_threads():  # setting it clears oneDNN's caches
        torch.set_num_threads(count)
