"""Compare each loss with known values and with a reference implementation of its paper's formula."""

import numpy as np
import pytest
import scipy.stats
import torch

import distrl_torch as drl
from distrl_torch.distributions import bellman
from tests.support import assert_close, make_atoms, make_random_atoms


def assert_same_value_and_gradient(loss_fn, reference_fn, outputs, atol=1e-9):
    outputs.requires_grad_()
    assert_close(loss_fn(outputs), reference_fn(outputs).detach(), atol=atol)
    assert_close(
        *(torch.autograd.grad(loss(outputs).sum(), outputs)[0] for loss in (loss_fn, reference_fn)), atol=atol
    )


def make_pairwise_loss(levels, target, penalty):
    def loss(outputs):
        errors = target.values[:, None, :] - outputs[:, :, None]
        weights = (levels[:, None] - (errors < 0).double()).abs()
        return (weights * penalty(errors) * target.probs[:, None, :]).sum(-1)

    return loss


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [(0, 1, [0.2, 0.3, 0.5]), (5, 1, [0, 0, 1]), (0, 0.5, [0.1, 0.65, 0.25]), (0.25, 0, [0, 0.75, 0.25])],
)
def test_categorical_projection(reward, discount, expected):
    assert_close(
        drl.Categorical(3, -1, 1).project(bellman(make_atoms([-1, 0, 1], [0.2, 0.3, 0.5]), reward, discount)),
        expected,
    )


def test_categorical_projection_keeps_batch_rows_independent():
    sketch = drl.Categorical(100, -100, 100)
    probs = sketch.project(
        bellman(sketch.impute(torch.full((2, 100), 0.01)), torch.tensor([1000.0, 0.0]), 0.0)
    )
    assert_close([probs[0, -1], probs[1, 0], *probs.sum(-1)], [1, 0, 1, 1], atol=1e-5)


def test_categorical_projection_matches_triangular_kernel():
    z, grid = make_random_atoms(6, 9), torch.linspace(-1, 1, 11).double()
    kernel = (1 - (z.values.clamp(-1, 1)[..., None] - grid).abs() / 0.2).clamp_min(0)
    assert_close(drl.Categorical(11, -1, 1).project(z), (z.probs[..., None] * kernel).sum(1))


def test_cross_entropy_is_stable_for_extreme_logits():
    logits = torch.tensor([0.0, -200, 200], requires_grad=True)
    loss = drl.Categorical(3, -1, 1).loss(logits, make_atoms([0], dtype=torch.float32))
    assert_close(loss, 400)
    assert_close(torch.autograd.grad(loss, logits)[0], [0, -1, 1])


def test_pinball_loss_weights_underestimates_by_level():
    assert_close(
        drl.Quantiles(1).compute_loss_at(
            torch.tensor([0.1]), torch.zeros(2, 1).double(), make_atoms([[2], [-2]])
        ),
        [0.2, 1.8],
    )


@pytest.mark.parametrize(("huber", "expected"), [(0, 23 / 12), (1, 17 / 12), (2, 25 / 24)])
def test_quantile_loss_matches_known_values(huber, expected):
    assert_close(
        drl.Quantiles(2, huber).loss(torch.tensor([0.0, 1.0]).double(), make_atoms([-1, 2, 4])), expected
    )


@pytest.mark.parametrize("huber", [0, 0.3, 1])
def test_sorted_quantile_loss_equals_pairwise(huber):
    sketch, target = drl.Quantiles(13, huber), make_random_atoms(5, 9)

    def penalty(e):
        return (
            torch.nn.functional.huber_loss(e, 0 * e, reduction="none", delta=huber) / huber
            if huber
            else e.abs()
        )

    reference_fn = make_pairwise_loss(sketch.levels.table, target, penalty)
    assert_same_value_and_gradient(
        lambda q: sketch.loss(q, target), lambda q: reference_fn(q).sum(-1), torch.randn(5, 13).double()
    )
    values = sketch.project(target)
    assert (
        reference_fn(values)
        <= torch.minimum(reference_fn(values + 1e-4), reference_fn(values - 1e-4)) + 1e-12
    ).all()


@pytest.mark.parametrize("sketch", [drl.Quantiles(20, 1.0), drl.Expectiles(21), drl.Moments(4)])
def test_losses_avoid_float32_cancellation(sketch):
    target, outputs = make_random_atoms(4, 20), torch.randn(4, sketch.size).double()
    matrix, offset = sketch.conversion(1000, 1)
    shifted = drl.Atoms((target.values + 1000).float(), target.probs.float())
    assert_close(
        sketch.loss((outputs @ matrix + offset).float(), shifted), sketch.loss(outputs, target), atol=2e-3
    )


def test_crossed_quantiles_are_sorted_for_risk_but_not_for_the_loss():
    sketch, outputs = drl.Quantiles(4, spacing="even"), torch.tensor([3.0, 0, 2, 1]).double()
    assert_close(drl.CVaR(0.5)(sketch.impute(outputs)), 0.5)
    assert_close(sketch.loss(outputs, make_atoms([0])), 3 * 7 / 8 + 2 * 3 / 8 + 1 / 8)


def test_expectile_loss_equals_pairwise():
    sketch, target = drl.Expectiles(7), make_random_atoms(5, 9)
    levels = sketch.levels.table
    reference_fn = make_pairwise_loss(levels, target, torch.square)
    assert_same_value_and_gradient(
        lambda e: sketch.loss(e, target),
        lambda e: reference_fn(e) @ (4 * levels * (1 - levels)) ** -0.5,
        torch.randn(5, 7).double(),
    )


def test_expectiles_match_scipy():
    sketch, z = drl.Expectiles(9), make_random_atoms(12)
    assert_close(
        sketch.project(z),
        [scipy.stats.expectile(z.values, float(t), weights=z.probs) for t in sketch.levels.table],
    )


@pytest.mark.parametrize(
    "sketch", [drl.Expectiles(3), drl.Expectiles(11, "even"), drl.Expectiles(31), drl.Expectiles(63)]
)
def test_expectile_imputation_round_trips(sketch):
    for z in (
        make_random_atoms(200, 2),
        make_random_atoms(200, 50),
        make_atoms([5, 5]),
        make_atoms([-1000, 0, 1], [1e-4, 0.5, 0.4999]),
    ):
        values = sketch.project(z)
        assert_close(sketch.project(sketch.impute(values).atoms()), values, atol=1e-8)


@pytest.mark.parametrize("size", [11, 31, 63])
def test_expectile_imputation_is_bounded_on_any_outputs(size):
    noise = torch.randn(500, size)
    for values in (
        noise,
        noise.sort().values,
        1e6 * noise,
        1e-20 * noise,
        noise.round(),
        0 * noise + 3,
        noise**9,
    ):
        z = drl.Expectiles(size).impute(values).atoms()
        value_range = (values.amax(-1) - values.amin(-1))[:, None]
        assert (z.probs >= 0).all()
        assert_close(z.probs.sum(-1), np.ones(500), atol=1e-5)
        assert ((z.values - values[:, size // 2, None]).abs() <= 5 * value_range + 1e-6).all()


def test_moment_loss_regresses_on_the_binomial_target():
    next_returns = drl.Moments(4).impute(drl.Moments(4).project(make_atoms([0, 2])))
    outputs = torch.tensor([1.0, 0, 0, 0], dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(drl.Moments(4).loss(outputs, bellman(next_returns, 2.0, 0.5)), outputs)
    # The target is 2 or 3, so about the predicted mean its moments are 1.5, 2.5, 4.5 and 8.5.
    assert_close(gradient, [-2 * 1.5, -2 * 2.5 / 0.5, -2 * 4.5 / 30, -2 * 8.5 / 900])


@pytest.mark.parametrize("bandwidths", [(), (1.0, 2.0, 5.0)])
def test_mmd_equals_pairwise(bandwidths):
    target = make_random_atoms(4)

    def kernel(x, y):
        return sum(torch.exp(-((x - y) ** 2) / h) for h in bandwidths) if bandwidths else -(x - y).abs()

    def reference_fn(particles):
        signed = [(x, 1 / 5) for x in particles] + [
            (y, -p) for y, p in zip(target.values, target.probs, strict=True)
        ]
        return sum(p * q * kernel(x, y) for x, p in signed for y, q in signed)

    assert_same_value_and_gradient(
        lambda x: drl.MMD(5, bandwidths).loss(x, target), reference_fn, torch.randn(5).double()
    )
