"""Two market tasks, with the parameters of Moghimi and Ku (2025)."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from ..tensor_envs import States, TensorEnv


class AmericanPut(TensorEnv):
    """Hold (0) or exercise (1) a put on a geometric Brownian price. It is exercised at expiry.

    The observation is the time and the price.
    """

    def __init__(
        self, steps: int = 10, drift: float = -0.3, volatility: float = 0.3, strike: float = 1.0
    ) -> None:
        self.steps, self.drift, self.volatility, self.strike = steps, drift, volatility, strike
        self.observation_space = Box(0, np.inf, (2,))
        self.action_space: Any = Discrete(2)

    def create_states(self, noise: Tensor) -> States:
        return {"time": torch.zeros_like(noise[:, 0]), "price": torch.ones_like(noise[:, 0])}

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        std, holds = self.volatility / math.sqrt(self.steps), actions == 0
        log_change = self.drift / self.steps - std**2 / 2 + std * torch.special.ndtri(noise[:, 0])
        time, price = states["time"] + holds, states["price"] * (log_change * holds).exp()
        exercised = ~holds | (time == self.steps)
        return {"time": time, "price": price}, (self.strike - price).clamp_min(0) * exercised, exercised

    def observe_states(self, states: States) -> Tensor:
        return torch.stack([states["time"] / self.steps, states["price"]], 1)


class Trading(TensorEnv):
    """Trade -2 to 2 units (21 actions) of an asset whose price reverts to 1. The final position is penalized.

    The observation is the time, the price and the position.
    """

    def __init__(self, steps: int = 10, rate: float = 2.0, volatility: float = 1.0) -> None:
        self.steps, self.decay = steps, math.exp(-rate / steps)
        # The exact step of an Ornstein-Uhlenbeck process.
        self.step_std = volatility * math.sqrt((1 - self.decay**2) / (2 * rate))
        self.observation_space = Box(-np.inf, np.inf, (3,))
        self.action_space: Any = Discrete(21)

    def create_states(self, noise: Tensor) -> States:
        zeros = torch.zeros_like(noise[:, 0])
        return {"time": zeros, "price": zeros + 1, "position": zeros}

    def decode_trades(self, actions: Tensor) -> Tensor:
        return (actions.double() - 10) / 5

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        trade, time = self.decode_trades(actions), states["time"] + 1
        price = 1 + self.decay * (states["price"] - 1) + self.step_std * torch.special.ndtri(noise[:, 0])
        position, terminated = states["position"] + trade, time == self.steps
        reward = terminated * position * (price - 0.5 * position) - trade * (states["price"] + 0.005 * trade)
        return {"time": time, "price": price, "position": position}, reward, terminated

    def observe_states(self, states: States) -> Tensor:
        return torch.stack([states["time"] / self.steps, states["price"], states["position"]], 1)


class TradingContinuous(Trading):
    """`Trading`, with the amount to trade as the action."""

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.action_space = Box(-2, 2, (1,))

    def decode_trades(self, actions: Tensor) -> Tensor:
        return actions[:, 0].double()
