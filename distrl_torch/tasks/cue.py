"""A task that needs memory, with an exact return distribution."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

WAITING, CHOOSING = 2, 3


class Cue(gymnasium.Env[int, int]):
    """The first observation is 0 or 1, and the action `delay` steps later must repeat it.

    A wrong choice pays -1. A right one pays 2 or 0: 0 with probability 1/4 after cue 0, and 1/2 after cue 1.
    """

    def __init__(self, delay: int = 20) -> None:
        self.delay = delay
        self.observation_space: Any = Discrete(4)
        self.action_space: Any = Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.time += 1
        if self.time <= self.delay:
            return CHOOSING if self.time == self.delay else WAITING, 0.0, False, False, {}
        is_paid = self.np_random.random() >= (1 + self.cue) / 4
        return WAITING, 2.0 * is_paid if action == self.cue else -1.0, True, False, {}
