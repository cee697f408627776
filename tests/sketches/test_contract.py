"""Properties required of every sketch in conf/head/."""

import pytest
import torch

import distrl_torch as drl
from tests.support import HEADS, assert_close, load_component, make_random_atoms

EXPLICIT_HEADS = [name for name in HEADS if name not in ("iqn", "fqf")]


@pytest.mark.parametrize("name", HEADS)
def test_imputation_is_exact(name):
    sketch = load_component("head", name)
    values = sketch.project(make_random_atoms(5, 40))
    assert_close(sketch.project(sketch.impute(values)), values, atol=1e-8)


@pytest.mark.parametrize("name", EXPLICIT_HEADS)
def test_unbatched_loss_matches_batched_loss(name):
    sketch, target = load_component("head", name), make_random_atoms(3, 5, 7)
    outputs = torch.randn(3, 5, sketch.size).double()
    assert_close(sketch.loss(outputs, target)[1, 2], sketch.loss(outputs[1, 2], target[1, 2]), atol=1e-10)


@pytest.mark.parametrize("name", EXPLICIT_HEADS)
def test_minimizing_sample_loss_recovers_projected_mixture(name):
    sketch = load_component("head", name)
    outcomes = drl.Atoms.of(torch.randn(400, 1).double().exp().clamp_max(4) - 1)
    outputs = torch.zeros(sketch.size, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([outputs], betas=(0.8, 0.9))
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.5 * 0.96**step
        optimizer.zero_grad()
        sketch.loss(outputs.expand(400, -1), outcomes).mean().backward()
        optimizer.step()
    learned = sketch.impute(sketch.decode(outputs.detach()))
    expected = sketch.impute(sketch.project(outcomes.mix(torch.full((400,), 1 / 400))))
    assert (
        drl.wasserstein(learned, expected) if sketch.size > 1 else abs(learned.mean() - expected.mean())
    ) < 0.03


@pytest.mark.parametrize("name", EXPLICIT_HEADS)
@pytest.mark.parametrize(("shift", "scale"), [(0.5, 0.6), (-0.3, 1.2), (1.0, 1e-9)])
def test_conversion_preserves_distribution(name, shift, scale):
    sketch = load_component("head", name)
    grid = torch.linspace(-4, 4, sketch.size).double()
    outputs = -(grid**2) if name == "categorical" else sketch.project(make_random_atoms(30))
    matrix, offset = sketch.conversion(shift, scale)
    before, after = (sketch.impute(sketch.decode(x)) for x in (outputs, matrix @ outputs + offset))
    assert_close(after.mean(), shift + scale * before.mean(), atol=0.01)
    if sketch.size > 1:
        assert_close(after.std(), scale * before.std(), atol=0.05)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: drl.Categorical(1), "from 2"),
        (lambda: drl.Categorical(51, low=1), "both low and high"),
        (lambda: drl.Categorical(51, low=1, high=1), "less than"),
        (lambda: drl.Quantiles(10**9), "10,001"),
        (lambda: drl.Quantiles(huber=-1), "huber"),
        (lambda: drl.Expectiles(10), "odd"),
        (lambda: drl.Moments(5), "1 to 4"),
    ],
)
def test_invalid_parameters_raise_usage_error(build, message):
    with pytest.raises(drl.UsageError, match=message):
        build()


@pytest.mark.parametrize("name", EXPLICIT_HEADS)
def test_slice_of_prepared_target_has_same_loss_and_projection(name):
    sketch, target = load_component("head", name), make_random_atoms(6, 7)
    outputs, prepared = torch.randn(2, sketch.size).double(), sketch.prepare_target(target)[2:4]
    assert_close(sketch.loss(outputs, prepared), sketch.loss(outputs, target[2:4]), atol=1e-10)
    assert_close(sketch.project(prepared.affine(0.0, 1.0)), sketch.project(target[2:4]), atol=1e-10)
