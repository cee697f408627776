"""The global generators of `random` and `np.random`, from which many environments draw."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np


def seed_global_rng(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed ^ 1)  # both are Mersenne Twisters, and should not share a seed


def read_global_rng() -> tuple[Any, tuple[Any, ...]]:
    """A state that compares equal until either generator draws."""
    name, keys, *rest = np.random.get_state()
    return random.getstate(), (name, keys.tobytes(), *rest)


class GlobalRngState:
    """Inside `activate`, the global generators continue a stream of `seed`. The caller's are restored."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.states: Any = None

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        outer_states, outer_generator = _get_states(), np.random.get_bit_generator()
        if not isinstance(outer_generator, np.random.MT19937):
            np.random.set_bit_generator(np.random.MT19937())
        if self.states:
            _set_states(self.states)
        else:
            seed_global_rng(self.seed)
        try:
            yield
        finally:
            self.states = _get_states()
            np.random.set_bit_generator(outer_generator)
            _set_states(outer_states)


def _get_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def _set_states(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
