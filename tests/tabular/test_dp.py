import itertools
import math

import gymnasium
import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch import tabular
from distrl_torch.tasks import finite, textbook
from tests.support import assert_close, make_atoms, make_random_atoms, make_random_mdp

SEEDS = range(4)


def make_frozen_lake():
    mdp = tabular.MDP.from_table(gymnasium.make("FrozenLake-v1").unwrapped.P, 0.95)
    return mdp, mdp.uniform_policy()


def compute_dense_moments(mdp, policy):
    """The first two raw moments, by explicit loops and a dense linear solve."""
    size = mdp.states * mdp.actions
    matrices, first, second = np.zeros((3, size, size)), np.zeros(size), np.zeros(size)
    for s, a, o in np.ndindex(*mdp.probs.shape):
        p, r, g, next_state = (
            float(array[s, a, o]) for array in (mdp.probs, mdp.rewards, mdp.discounts, mdp.next)
        )
        row, columns = (
            s * mdp.actions + a,
            slice(int(next_state) * mdp.actions, int(next_state + 1) * mdp.actions),
        )
        matrices[:, row, columns] += np.outer(
            [p * g, p * g * g, 2 * p * r * g], policy[int(next_state)].numpy()
        )
        first[row] += p * r
        second[row] += p * r * r
    mean = np.linalg.solve(np.eye(size) - matrices[0], first)
    return np.stack([mean, np.linalg.solve(np.eye(size) - matrices[1], second + matrices[2] @ mean)], -1)


@pytest.mark.parametrize(
    "problem", [*(make_random_mdp(seed, gamma=0.95) for seed in SEEDS), make_frozen_lake()]
)
def test_moment_dp_matches_linear_solution(problem):
    returns, raw = tabular.evaluate(*problem, drl.Moments(4)), tabular.moments(*problem, 4)
    central = tabular.moments(*problem, 4, central=True)
    np.testing.assert_allclose(
        raw[..., :2].flatten(0, 1), compute_dense_moments(*problem), rtol=1e-9, atol=1e-14
    )
    for order in range(1, 5):
        np.testing.assert_allclose(returns.moment(order), raw[..., order - 1], rtol=1e-9, atol=1e-13)
        about = returns.mean() if order > 1 else 0.0
        np.testing.assert_allclose(
            returns.moment(order, about), central[..., order - 1], rtol=1e-9, atol=1e-13
        )


@pytest.mark.parametrize("sketch", [drl.Categorical(), drl.Quantiles(), drl.Expectiles(), drl.MMD()])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_bernoulli_rewards_give_a_uniform_return(sketch, scale):
    returns = tabular.evaluate(textbook.bernoulli(scale), [[1]], sketch)
    assert drl.wasserstein(returns, drl.Atoms.of(scale * torch.linspace(0, 2, 2001).double())) < 0.03 * scale


def test_unprojected_bernoulli_return_is_dyadic():
    returns = tabular.unprojected(textbook.bernoulli(), [[1]], 6)
    assert_close(returns.values[0, 0], np.arange(64) / 32, atol=1e-15)
    assert_close(returns.probs[0, 0], np.full(64, 1 / 64), atol=1e-15)


def test_solitaire_is_geometric():
    returns = tabular.evaluate(textbook.solitaire(), [[1]], drl.Categorical(301, 0, 300))
    assert_close(returns.probs[0, 0, :50], (12 / 13) ** np.arange(50) / 13, atol=1e-8)


def test_expectiles_are_preserved_along_zero_reward_chain():
    table = [[[(1, s + 1, 0, False)]] for s in range(5)] + [[[(0.5, 5, 0, True), (0.5, 5, 1, True)]]]
    sketch = drl.Expectiles(11)
    returns = tabular.evaluate(tabular.MDP.from_table(table, 1), np.ones((6, 1)), sketch)
    assert_close(sketch.project(returns)[:, 0], sketch.levels.table.expand(6, -1), atol=1e-9)


def test_expectile_imputation_reduces_error_tenfold():
    mdp, sketch = textbook.n_chain(), drl.Expectiles(11)
    policy = mdp.uniform_policy()
    expected = sketch.project(tabular.evaluate(mdp, policy, drl.Categorical(4001)))
    imputed = sketch.project(tabular.evaluate(mdp, policy, sketch, tolerance=1e-6))
    naive = tabular.evaluate(mdp, policy, sketch, imputation=tabular.as_samples, tolerance=1e-6).values
    assert 10 * (imputed - expected).abs().mean() < (naive - expected).abs().mean()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_bellman_operator_contracts_in_wasserstein_distance(seed, p):
    mdp, policy = make_random_mdp(seed)
    a, b = make_random_atoms(5, 2, 4), make_random_atoms(5, 2, 6)
    after = drl.wasserstein(tabular.apply(mdp, policy, a), tabular.apply(mdp, policy, b), p)
    assert 0 < after.max() <= mdp.gamma * drl.wasserstein(a, b, p).max() + 1e-12


@pytest.mark.parametrize("seed", SEEDS)
def test_categorical_dp_converges_at_contraction_rate(seed):
    mdp, policy = make_random_mdp(seed)
    sketch = drl.Categorical(21, -5, 5)
    fixed_point = tabular.categorical_fixed_point(mdp, policy, sketch, tolerance=1e-12)
    distances = {
        k: drl.cramer(tabular.evaluate(mdp, policy, sketch, iterations=k), fixed_point).max()
        for k in (0, 1, 5, 20, 150)
    }
    assert all(distance <= mdp.gamma ** (k / 2) * distances[0] + 1e-11 for k, distance in distances.items())
    assert distances[150] < 1e-10


@pytest.mark.parametrize("seed", SEEDS)
def test_categorical_fixed_point_is_within_cramer_bound(seed):
    mdp, policy = make_random_mdp(seed)
    sampled = drl.Atoms.of(tabular.monte_carlo(mdp, policy, 50_000, action=0))
    sketch = drl.Categorical(2001, -5, 5)  # contains every return, since |reward| <= 1 and gamma = 0.8
    bound = math.sqrt(10 / (sketch.size - 1) / (1 - mdp.gamma))
    actual = tabular.categorical_fixed_point(mdp, policy, sketch)[0, 0]
    assert drl.cramer(actual, sampled) <= bound
    # The bound must be tight enough to reject the closest point mass, which is at the median.
    assert drl.cramer(drl.Atoms.of(sampled.quantile(0.5)[None]), sampled) > bound
    assert drl.wasserstein(tabular.evaluate(mdp, policy, drl.Categorical(1001))[0, 0], sampled) < 0.02


@pytest.mark.parametrize(
    "sketch",
    [drl.Categorical(21), drl.Quantiles(8, spacing="even"), drl.Expectiles(7, "even"), drl.Moments(3)],
)
def test_td_converges_to_dp_fixed_point(sketch):
    mdp, policy = make_random_mdp(1, gamma=0.5, outcomes=6)
    fixed_point = tabular.evaluate(mdp, policy, sketch, tolerance=1e-6)
    initial_error, final_error = (
        drl.wasserstein(tabular.td(mdp, policy, sketch, sweeps), fixed_point).mean() for sweeps in (20, 1000)
    )
    assert final_error < min(initial_error / 3, 0.05)


def test_per_step_cvar_selects_safe_action_and_mean_selects_risky_action():
    mdp = finite.coin()
    for risk, action in ((drl.CVaR(0.75), 0), (drl.Mean(), 1)):
        assert tabular.control(mdp, drl.Quantiles(), risk).policy[1].argmax() == action
        assert risk(tabular.td(mdp, risk, drl.Categorical(), 600))[1].argmax() == action


@pytest.mark.parametrize(
    "solve",
    [
        lambda mdp, risk: tabular.control(mdp, drl.Quantiles(), risk),
        lambda mdp, risk: tabular.td(mdp, risk, drl.Quantiles()),
    ],
    ids=["control", "td"],
)
def test_per_step_solvers_reject_static_cvar(solve):
    with pytest.raises(drl.UsageError, match="tabular.static_cvar"):
        solve(finite.coin(), drl.StaticCVaR(0.5))


def test_characteristic_function_matches_closed_form_and_samples():
    u = np.array([0.5, 3.0, -7.0])
    assert_close(
        tabular.characteristic(textbook.bernoulli(), [[1]], u)[0, 0],
        (np.exp(2j * u) - 1) / (2j * u),
        atol=1e-10,
    )
    assert_close(
        tabular.characteristic(textbook.solitaire(), [[1]], u)[0, 0],
        1 / (13 - 12 * np.exp(1j * u)),
        atol=1e-10,
    )
    mdp, policy = make_random_mdp(2)
    sampled = tabular.monte_carlo(mdp, policy, 100_000, action=1).numpy()
    assert_close(
        tabular.characteristic(mdp, policy, u)[0, 1], np.exp(1j * np.outer(u, sampled)).mean(1), atol=0.01
    )


def test_cumulants():
    assert_close(tabular.cumulants(make_atoms([0, 1]), 6), [1 / 2, 1 / 4, 0, -1 / 8, 0, 1 / 4])
    returns = tabular.evaluate(textbook.bernoulli(), [[1]], tabular.Cumulants(4))
    assert_close(tabular.cumulants(returns, 4)[0, 0], [1, 1 / 3, 0, -2 / 15], atol=1e-9)


def test_cdf_and_at_least_sketches():
    z = make_atoms([0, 1, 3], [0.2, 0.8, 0])
    assert_close(tabular.CDF((0, 0.5, 2)).project(z), [0.2, 0.2, 1])
    assert_close(tabular.AtLeast((0, 1, 2)).project(z), [1, 1, 0])
    assert_close(
        tabular.evaluate(textbook.bernoulli(), [[1]], tabular.CDF(np.linspace(0, 2, 201))).cdf(0.5),
        [[0.25]],
        atol=0.02,
    )


@pytest.mark.parametrize(
    ("sketch", "closed", "preserves_mean"),
    [
        (drl.Moments(3), True, True),
        (tabular.Cumulants(4), True, True),
        (drl.Categorical(11, -1, 1), False, True),
        (drl.Expectiles(11), False, True),
        (drl.Quantiles(1), False, False),
        (tabular.CDF((-0.5, 0, 1)), False, False),
        (tabular.AtLeast((0, 0.5)), False, False),
    ],
)
def test_closedness_and_mean_preservation(sketch, closed, preserves_mean):
    check = tabular.check_sketch(sketch)
    assert (check.bellman_closed, check.mean_preserving) == (closed, preserves_mean)


@pytest.mark.parametrize(
    ("sketch", "fit", "particle_count"),
    [
        (drl.Categorical(5, -1, 1), tabular.fit_categorical, 4),
        (drl.Expectiles(3, "even"), tabular.fit_expectiles, 8),
    ],
)
def test_fitted_particles_reproduce_sketch_values(sketch, fit, particle_count):
    values = sketch.project(make_atoms([-0.8, 0.1, 0.3, 0.9]))
    fitted = fit(sketch, particle_count)(values)
    assert_close(fitted.probs, [1 / particle_count] * particle_count)
    assert_close(sketch.project(fitted), values, atol=1e-4)


@pytest.mark.parametrize("sketch", [drl.Quantiles(), drl.MMD(32)])
def test_quantile_evaluation_keeps_mean_and_variance_at_discount_near_one(sketch):
    mdp = tabular.MDP.from_table([[[(0.5, 0, 0, False), (0.5, 0, 1, False)]]], 0.99)
    returns = tabular.evaluate(mdp, [[1]], sketch, tolerance=1e-4)[0, 0]
    assert_close([returns.mean(), returns.std()], [0.5 / 0.01, 0.5 / (1 - 0.99**2) ** 0.5], atol=0.01)


@pytest.mark.parametrize(("seed", "gamma"), [(0, 0.0), (1, 0.8), (2, 0.999), (3, 1.0)])
def test_control_with_the_mean_matches_the_best_of_all_policies(seed, gamma):
    mdp, _ = make_random_mdp(seed, states=4, actions=3, outcomes=12, gamma=gamma)
    rewards, transitions = (mdp.probs * mdp.rewards).sum(-1), torch.zeros(4, 3, 4, dtype=torch.float64)
    transitions.scatter_add_(-1, mdp.next, mdp.probs * mdp.discounts)
    values = [
        torch.linalg.solve(torch.eye(4) - transitions[range(4), actions], rewards[range(4), actions])
        for actions in itertools.product(range(3), repeat=4)
    ]
    expected, solution = (
        rewards + transitions @ torch.stack(values).amax(0),
        tabular.control(mdp, drl.Moments(1)),
    )
    assert_close(solution.returns.mean(), expected, atol=1e-8)
    assert solution.policy.argmax(-1).tolist() == expected.argmax(-1).tolist()
