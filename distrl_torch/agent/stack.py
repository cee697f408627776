"""Agents that differ only in their seeds, trained together."""

import time
from collections.abc import Sequence

import torch

from ..envs.global_rng import GlobalRngState
from ..seeds import derive_seed
from ..training.rng import RngState
from ..training.seed_stack import SeedStack
from .core import Agent

SLICE_SECONDS = 0.5
"""The interval at which a stack returns to its caller, which has work for each seed."""


class AgentStack:
    """The agents must be at the same step. `threads` is torch's CPU thread count for their shared calls."""

    def __init__(self, agents: Sequence[Agent], threads: int | None) -> None:
        first, self.agents, self.slice_steps = agents[0], agents, 1
        has_graphs = first.settings.capture and first.device.type == "cuda"
        self.stack = SeedStack([agent.state for agent in agents], "cuda" if has_graphs else None)
        seed = derive_seed(first.settings.seed, "stack", first.steps)
        self.rng, self.global_rng = RngState(seed, first.device, threads), GlobalRngState(seed)

    def advance_training(self, until: int, horizon: int) -> dict[int, Exception]:
        """Train for about `SLICE_SECONDS` or up to step `until`. Returns any errors by the agent's index."""
        start_step, start_time = self.agents[0].steps, time.monotonic()
        until = min(until, start_step + self.slice_steps)
        with self.rng.activate(), self.global_rng.activate(), torch.enable_grad():
            errors = self.stack.run_calls([agent.yield_training(until, horizon) for agent in self.agents])
        rate = (until - start_step) / (time.monotonic() - start_time)
        self.slice_steps = max(int(SLICE_SECONDS * rate), 1)
        return errors
