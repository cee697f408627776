"""The cart-pole of Barto, Sutton and Anderson (1983), with the constants of Gymnasium's `CartPole-v1`."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from ..tensor_envs import States, TensorEnv

GRAVITY, FORCE, STEP_SECONDS = 9.8, 10.0, 0.02
TOTAL_MASS, POLE_MASS, HALF_LENGTH = 1.1, 0.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


class CartPole(TensorEnv):
    """Push left (0) or right (1). The observation is the position and the angle, each with its velocity."""

    noise_size = 4

    def __init__(self) -> None:
        high = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], np.float32)
        self.observation_space = Box(-high, high)
        self.action_space: Any = Discrete(2)

    def create_states(self, noise: Tensor) -> States:
        return {"coordinates": 0.1 * noise - 0.05}

    def advance_states(self, states: States, actions: Tensor, noise: Tensor) -> tuple[States, Tensor, Tensor]:
        _, velocity, angle, angular_velocity = states["coordinates"].unbind(1)
        sin, cos, moment = angle.sin(), angle.cos(), POLE_MASS * HALF_LENGTH
        push = (FORCE * (2 * actions - 1) + moment * angular_velocity**2 * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cos**2)
        angular_acceleration = (GRAVITY * sin - cos * push) / inertia
        acceleration = push - moment / TOTAL_MASS * angular_acceleration * cos
        rates = torch.stack([velocity, acceleration, angular_velocity, angular_acceleration], 1)
        coordinates = states["coordinates"].add(rates, alpha=STEP_SECONDS)
        terminated = (coordinates[:, 0].abs() > MAX_POSITION) | (coordinates[:, 2].abs() > MAX_ANGLE)
        return {"coordinates": coordinates}, torch.ones_like(velocity), terminated

    def observe_states(self, states: States) -> Tensor:
        return states["coordinates"]
