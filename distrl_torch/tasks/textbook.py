"""Small MDPs whose return distributions are known. Each has one action."""

import numpy as np

from ..tabular import MDP


def bernoulli(scale: float = 1.0) -> MDP:
    """Rewards are 0 or `scale`, equally likely, at discount 1/2. Returns are uniform on `[0, 2 * scale]`."""
    return MDP.from_table([[[(0.5, 0, 0, False), (0.5, 0, scale, False)]]], 0.5)


def solitaire() -> MDP:
    """Draw cards with replacement, for a reward of 1 each, until an ace. The return is geometric."""
    return MDP.from_table([[[(12 / 13, 0, 1, False), (1 / 13, 0, 0, True)]]], 1.0)


def n_chain(length: int = 15) -> MDP:
    """Advance with probability 0.95, else return to state 0 with reward -1. The last state has reward 1.

    An interpretation of the N-chain of Rowland et al. (2019).
    """
    last = length - 2
    table = [
        [[(0.95, min(s + 1, last), s == last, s == last), (0.05, 0, -1, False)]] for s in range(last + 1)
    ]
    return MDP.from_table(table, 0.99)


def skewed_chain(scale: float = 1.0, length: int = 8) -> MDP:
    """The reward is `scale`, or `-3 * scale` with probability 0.1, at discount 0.95."""
    return _build_chain(length, 0.95, [(0.9, scale, False), (0.1, -3 * scale, False)])


def crash(scale: float = 1.0, length: int = 20) -> MDP:
    """The reward is `scale`, or a terminal `-20 * scale` with probability 0.01, at discount 0.99."""
    return _build_chain(length, 0.99, [(0.99, scale, False), (0.01, -20 * scale, True)])


def noisy(scale: float = 1.0) -> MDP:
    """Approximately normal rewards with mean and standard deviation `scale`, at discount 0.99."""
    points, weights = np.polynomial.hermite_e.hermegauss(7)
    return MDP(weights[None, None] / weights.sum(), 0, scale * (1 + points), False, 0.99)


def _build_chain(length: int, gamma: float, outcomes: list[tuple[float, float, bool]]) -> MDP:
    last = length - 1
    table = [
        [[(prob, min(s + 1, last), reward, terminal or s == last) for prob, reward, terminal in outcomes]]
        for s in range(length)
    ]
    return MDP.from_table(table, gamma)
