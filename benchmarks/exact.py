"""The speed of the tabular solver, and of expectile imputation beside SciPy's root finder."""

import resource
import time
import timeit

import numpy as np
import scipy.optimize
import scipy.sparse
import torch

import distrl_torch as drl


def time_imputation(rows=32, size=11):
    sketch = drl.Expectiles(size, "even")
    values, levels = (
        sketch.project(drl.Atoms.of(torch.randn(rows, 200).double())),
        sketch.levels.table.numpy(),
    )

    def compute_gradients(particles, expectiles):
        errors = particles - expectiles[:, None]
        return (abs(levels[:, None] - (errors < 0)) * errors).mean(1)

    def impute_with_scipy():
        return [scipy.optimize.root(compute_gradients, row, args=(row,)) for row in values.numpy()]

    def impute_in_closed_form():
        return sketch.impute(values).atoms()

    closed_form, root_finder = (
        min(timeit.repeat(function, number=1, repeat=count))
        for function, count in ((impute_in_closed_form, 200), (impute_with_scipy, 5))
    )
    print(
        f"Imputing {rows} x {size}: {1e3 * closed_form:.2f} ms against "
        f"{1e3 * root_finder:.0f} ms, {root_finder / closed_form:.0f}x"
    )


def time_evaluation(states):
    rng, shape = np.random.default_rng(0), (states, 4, 5)
    mdp = drl.tabular.MDP(
        rng.dirichlet(np.ones(5), shape[:2]),
        rng.integers(states, size=shape),
        rng.normal(size=shape),
        False,
        0.95,
    )
    initial_peak, start_time = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    drl.tabular.evaluate(mdp, mdp.uniform_policy(), drl.Categorical(51), tolerance=1e-6)
    seconds, peak = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"Categorical evaluation of {states:,} states: {seconds:.1f} s, "
        f"and {(peak - initial_peak) / 1e6:.2f} GB more at the peak"
    )


def time_control(states=716, actions=25, gamma=0.9):
    """Beside value iteration on a SciPy matrix, which stops at an error bound of 1e-6."""
    rng = np.random.default_rng(0)
    transitions, rewards = (
        rng.dirichlet(np.ones(states), (states, actions)),
        rng.normal(size=(states, actions)),
    )
    mdp, start_time = drl.tabular.MDP.from_arrays(transitions, rewards, gamma), time.perf_counter()
    means = drl.tabular.control(mdp, drl.Moments(1)).returns.mean().numpy()
    seconds, start_time = time.perf_counter() - start_time, time.perf_counter()
    matrix, values, change = scipy.sparse.csr_array(transitions.reshape(-1, states)), np.zeros(states), np.inf
    while change > 1e-6 * (1 - gamma):
        previous, values = values, (rewards + gamma * (matrix @ values).reshape(states, actions)).max(1)
        change = abs(values - previous).max()
    print(
        f"Control with the mean, {states} states x {actions} actions, dense: {seconds:.2f} s against "
        f"{time.perf_counter() - start_time:.1f} s; largest difference {abs(means.max(1) - values).max():.0e}"
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    time_imputation()
    time_imputation(size=31)
    time_control()
    time_evaluation(10_000)
    time_evaluation(100_000)
