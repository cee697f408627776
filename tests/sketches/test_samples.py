"""Losses and risk measures on plain tensors of samples."""

import pytest
import torch

import distrl_torch as drl
from tests.support import HEADS, RISKS, assert_close, load_component


@pytest.mark.parametrize("name", HEADS)
def test_loss_of_samples_is_loss_of_their_empirical_distribution(name):
    sketch, samples = load_component("head", name), torch.rand(3, 9, requires_grad=True)
    outputs = torch.rand(3, {"iqn": 3, "fqf": 4}.get(name, 1) * sketch.size)
    expected = sketch.loss(outputs, drl.Atoms(samples.detach(), torch.full((9,), 1 / 9)))
    assert_close(loss := sketch.loss(outputs, samples), expected)
    assert not loss.requires_grad
    with pytest.raises(drl.UsageError, match=r"shape \[3\], not \[3, M\]"):
        sketch.loss(outputs, samples[:, 0])


@pytest.mark.parametrize("name", RISKS)
def test_risk_of_samples_has_one_score_for_each_row(name):
    risk, samples = load_component("risk", name), torch.randn(3, 20).double()
    assert_close(risk(samples), [float(risk(drl.Atoms.of(row))) for row in samples])


def test_qr_dqn_recipe_matches_pairwise_loss():
    outputs, samples = 2 * torch.randn(2, 4, 200).double()
    errors, levels = samples[:, None] - outputs[..., None], (torch.arange(200)[:, None] + 0.5) / 200
    huber = torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
    expected = ((levels - (errors < 0).double()).abs() * huber).mean(-1).sum(-1)
    assert_close(drl.Quantiles(200, huber=1, spacing="even").loss(outputs, samples), expected, atol=1e-4)


def test_categorical_without_bounds_rejects_targets_beyond_its_support():
    outputs, samples = torch.zeros(2, 51), 100 + 10 * torch.randn(2, 50)
    with pytest.raises(drl.UsageError, match="`low` and `high`"):
        drl.Categorical(51).loss(outputs, samples)
    assert_close(drl.Categorical(51, 50, 150).loss(outputs, samples), torch.tensor(51.0).log(), atol=1e-5)
