import itertools

import numpy as np
import pytest

import distrl_torch as drl
from distrl_torch import tabular
from distrl_torch.tasks import finite
from tests.support import assert_close, make_atoms


def make_layered_mdp(seed):
    """An MDP with three layers of two states each, and a random initial state."""
    rng, shape = np.random.default_rng(seed), (6, 2, 2)
    layer = np.arange(6)[:, None, None] // 2
    next_state = np.minimum(2 * layer + 2, 4) + rng.integers(2, size=shape)
    return tabular.MDP(
        rng.dirichlet([2, 2], (6, 2)),
        next_state,
        rng.normal(size=shape),
        layer == 2,
        0.9,
        [0.4, 0.6, 0, 0, 0, 0],
    )


def enumerate_policy_returns(mdp, state):
    """The returns, as values and probabilities, of each deterministic history-dependent policy."""
    results = []
    for action in range(mdp.actions):
        branches = []
        for p, next_state, r, terminal in zip(
            *(array[state, action].tolist() for array in (mdp.probs, mdp.next, mdp.rewards, mdp.terminal)),
            strict=True,
        ):
            next_returns = (
                [np.array([[0.0], [1.0]])] if terminal else enumerate_policy_returns(mdp, next_state)
            )
            branches.append([np.array([r + mdp.gamma * values, p * probs]) for values, probs in next_returns])
        results += [np.hstack(choice) for choice in itertools.product(*branches)]
    return results


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("alpha", [0.1, 0.4, 1.0])
def test_static_cvar_matches_brute_force(seed, alpha):
    mdp = make_layered_mdp(seed)
    starts = (
        [returns * [[1], [float(mdp.start[state])]] for returns in enumerate_policy_returns(mdp, state)]
        for state in (0, 1)
    )
    values, probs = np.array([np.hstack(pair) for pair in itertools.product(*starts)]).swapaxes(0, 1)
    solution = tabular.static_cvar(mdp, alpha, points=4001)
    resolution = float(solution.grid[1] - solution.grid[0]) / alpha
    assert abs(solution.cvar - drl.CVaR(alpha)(make_atoms(values, probs)).max()) < resolution


def test_static_cvar_solves_coin_task():
    solution = tabular.static_cvar(finite.coin(), 0.75, points=1501)
    assert_close([solution.cvar, solution.stock], [11 / 3, 10])
    assert [solution.act(1, solution.stock - reward) for reward in (0, 10)] == [1, 0]
