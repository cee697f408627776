"""An actor learns from the gradient of a risk measure with respect to a head's outputs."""

import pytest
import torch

import distrl_torch as drl
from distrl_torch.networks import Architecture, ContinuousCritic, Flatten
from distrl_torch.policies import score_returns
from distrl_torch.specs import ObservationSpec
from tests.support import HEADS, RISKS, assert_close, load_component, make_box_env, make_small_agent

SPEC = ObservationSpec((3,), "float32", category_counts=(0, 0, 0))


@pytest.mark.parametrize("head", [head for head in HEADS if head != "mean"])
def test_action_gradient_is_finite_for_every_risk_measure(head):
    """Also where the outputs are tied, nearly tied, or so large that probabilities underflow."""
    critic = ContinuousCritic([SPEC], 2, Flatten(), load_component("head", head), Architecture(16))
    observation = {"frames": torch.randn(32, 1, 3), "stock": torch.randn(32)}
    initial_weight, initial_bias = critic.head.weight.clone(), critic.head.bias.clone()
    for gain, offset in [(1, 0), (0, 0), (0, 1), (1e-7, 1), (1e-15, 0), (300, 0)]:
        critic.head.weight.data, critic.head.bias.data = gain * initial_weight, gain * initial_bias + offset
        for name in RISKS:
            action = torch.rand(32, 2, requires_grad=True)
            returns = critic.to_member_distributions(critic.compute_outputs(critic(observation), action))
            score = score_returns(load_component("risk", name), returns, observation).sum()
            (gradient,) = torch.autograd.grad(score, action)
            assert gradient.isfinite().all(), (name, gain, offset)


@pytest.mark.parametrize("name", [name for name in RISKS if name != "var"])
def test_gradient_of_probabilities_matches_finite_differences(name):
    risk, head = load_component("risk", name), drl.Categorical(11, -2, 2)
    logits, direction = torch.randn(2, 11, dtype=torch.float64)

    def compute_score(logits):
        return risk(head.impute(head.decode(logits)))

    (gradient,) = torch.autograd.grad(compute_score(logits.requires_grad_()), logits)
    difference = compute_score(logits + 1e-5 * direction) - compute_score(logits - 1e-5 * direction)
    assert_close(gradient @ direction, difference / 2e-5, atol=1e-4)


def test_pair_without_a_gradient_is_rejected_unless_cem_searches():
    with pytest.raises(drl.UsageError, match=r"VaR.* has no finite, nonzero gradient on Categorical"):
        make_small_agent(make_box_env, "categorical", risk="var")
    agent = make_small_agent(make_box_env, "categorical", risk="var", algorithm="cem").learn(80)
    assert agent.state.counters.updates > 0


@pytest.mark.parametrize("head", [head for head in HEADS if head != "mean"])
def test_only_var_on_a_fixed_support_is_rejected(head):
    from distrl_torch.config.algorithms import require_risk_gradient

    rejected = []
    for name in RISKS:
        try:
            require_risk_gradient(load_component("head", head), load_component("risk", name))
        except drl.UsageError:
            rejected.append(name)
    assert rejected == (["var"] if head == "categorical" else [])
