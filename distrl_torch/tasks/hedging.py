"""Hedging a short option position in a market without drift, and a classical baseline."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import Tensor

from ..tensor_envs import States, TensorEnv

CALL_COUNT = 100
STRIKE = 100.0
SHARES_PER_ACTION = 20

Observation = dict[str, np.ndarray]


class Hedging(TensorEnv):
    """Short 100 at-the-money calls. Action `a` holds `20 * a` shares, at `fee` for each share traded.

    A step's relative price change is Student-t with 4 degrees of freedom and standard deviation `volatility`,
    clipped to 0.5. The reward is the shares' gain, less fees and the change in the calls' value.
    """

    def __init__(self, steps: int = 60, volatility: float = 0.015, fee: float = 0.15) -> None:
        self.steps, self.volatility, self.fee = steps, volatility, fee
        highs = {"price": np.inf, "steps_left": steps, "delta": 1, "position": CALL_COUNT}
        self.observation_space: Any = Dict({name: Box(0, high, (1,)) for name, high in highs.items()})
        self.action_space: Any = Discrete(CALL_COUNT // SHARES_PER_ACTION + 1)
        call = self._price_call(*torch.tensor([STRIKE, steps], dtype=torch.float64))
        self.initial_state = {name: float(value) for name, value in call.items()} | {"position": 0.0}

    def create_states(self, noise: Tensor) -> States:
        zeros = torch.zeros_like(noise[:, 0])
        return {name: zeros + value for name, value in self.initial_state.items()}

    def decode_positions(self, actions: Tensor) -> Tensor:
        return SHARES_PER_ACTION * actions.double()

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        position, steps_left = self.decode_positions(actions), states["steps_left"] - 1
        change = self.volatility / math.sqrt(2) * compute_student_quantiles(noise[:, 0])
        gain = states["price"] * change.clamp(-0.5, 0.5)
        advanced = self._price_call(states["price"] + gain, steps_left) | {"position": position}
        fees = self.fee * (position - states["position"]).abs()
        reward = position * gain - CALL_COUNT * (advanced["call_value"] - states["call_value"]) - fees
        return advanced, reward, steps_left == 0

    def observe_states(self, states: States) -> States:
        return {name: states[name].unsqueeze(1) for name in self.observation_space}

    def _price_call(self, price: Tensor, steps_left: Tensor) -> States:
        """Black-Scholes at an interest rate of 0. At expiry it is the payoff."""
        std = (self.volatility * steps_left.sqrt()).clamp_min(1e-12)
        d1 = (price / STRIKE).log() / std + std / 2
        delta = torch.special.ndtr(d1)
        value = price * delta - STRIKE * torch.special.ndtr(d1 - std)
        return {"price": price, "steps_left": steps_left, "delta": delta, "call_value": value}


def compute_student_quantiles(levels: Tensor) -> Tensor:
    """Of Student's t with 4 degrees of freedom, in closed form (Shaw 2006)."""
    root = 2 * (levels * (1 - levels)).sqrt()
    return 2 * ((root.acos() / 3).cos() / root - 1).sqrt().copysign(levels - 0.5)


class HedgingContinuous(Hedging):
    """`Hedging`, with the number of shares to hold as the action."""

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.action_space = Box(0, CALL_COUNT, (1,))

    def decode_positions(self, actions: Tensor) -> Tensor:
        return actions[:, 0].double()


@dataclass(frozen=True)
class DeltaBandHedge:
    """A policy that trades to the delta hedge only when its position is more than `band` shares from it."""

    band: float = 15.0
    is_continuous: bool = False
    """Whether it acts in `HedgingContinuous`."""

    def __call__(self, observation: Observation) -> Any:
        target, position = CALL_COUNT * float(observation["delta"][0]), float(observation["position"][0])
        shares = target if abs(target - position) > self.band else position
        return np.array([shares], np.float32) if self.is_continuous else round(shares / SHARES_PER_ACTION)
