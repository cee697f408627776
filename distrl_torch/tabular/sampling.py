"""Sample-based algorithms: Monte Carlo returns and temporal-difference learning."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..distributions import Distribution, bellman
from ..errors import require, require_count
from ..risk import Risk, StaticCVaR
from ..sketches import Categorical, Moments, Sketch
from .dp import Imputation, NormalizedSketch, make_zero_returns
from .linear import estimate_return_range
from .mdp import MDP


def monte_carlo(
    mdp: MDP,
    policy: Any,
    episodes: int,
    *,
    state: int | None = None,
    action: int | None = None,
    seed: int = 0,
) -> Tensor:
    """Discounted returns, `[episodes]`, from the start states or `state`, taking `action` first if given."""
    require_count("episodes", episodes, 1, 10**8)
    for name, index, count in (("state", state, mdp.states), ("action", action, mdp.actions)):
        require_count(name, index or 0, 0, count - 1)
    mdp, policy = mdp.validate_policy(policy)
    generator = torch.Generator().manual_seed(seed)
    sample = functools.partial(_sample_indices, generator=generator)
    if state is None:
        states = mdp.start.multinomial(episodes, replacement=True, generator=generator)
    else:
        states = torch.full((episodes,), state)
    actions = sample(policy[states]) if action is None else torch.full((episodes,), action)
    returns, active, weight = torch.zeros(episodes, dtype=torch.float64), torch.arange(episodes), 1.0
    while len(active) and weight > 1e-10:
        outcome = states, actions, sample(mdp.probs[states, actions])
        returns[active] += weight * mdp.rewards[outcome]
        ongoing = ~mdp.terminal[outcome]
        active, states, weight = active[ongoing], mdp.next[outcome][ongoing], weight * mdp.gamma
        actions = sample(policy[states])
    return returns


def td(
    mdp: MDP,
    policy: Any,
    sketch: Sketch,
    sweeps: int = 5000,
    *,
    rate: float | Callable[[int], float] | None = None,
    imputation: Imputation | None = None,
    seed: int = 0,
) -> Distribution:
    """Synchronous TD learning: each sweep updates every state-action pair toward one sampled outcome.

    `policy` may be a risk measure, for Q-learning under it. `rate` is a step size or a function
    of the sweep; the default decays. The result averages the last quarter of the sweeps.
    """
    require_count("sweeps", sweeps, 1, 10**9)
    risk = policy if isinstance(policy, Risk) else None
    require(not isinstance(risk, StaticCVaR), "For StaticCVaR, use tabular.static_cvar(mdp, alpha).")
    episodic, policy = mdp.validate_policy(mdp.uniform_policy() if risk else policy)
    normalized = NormalizedSketch(sketch, estimate_return_range(episodic, policy), imputation)
    sample = functools.partial(_sample_indices, generator=torch.Generator().manual_seed(seed))
    values = average = normalized.project(make_zero_returns(mdp))
    state_action_pairs = torch.arange(mdp.states).unsqueeze(-1), torch.arange(mdp.actions)
    for sweep in range(sweeps):
        outcome = *state_action_pairs, sample(mdp.probs)
        state, reward, discount = mdp.next[outcome], mdp.rewards[outcome], mdp.discounts[outcome]
        action = risk(normalized.impute(values)).argmax(-1)[state] if risk else sample(policy[state])
        target = bellman(normalized.impute(values[state, action]), reward, discount)
        step_size = rate(sweep) if callable(rate) else rate or 0.5 / (1 + sweep / 20) ** 0.6
        values = _update_values(sketch, values, normalized.normalizer.normalize(target), step_size)
        average = average.lerp(values, 1 / max(sweep + 1 - 3 * sweeps // 4, 1))
    return normalized.impute(average)


def _update_values(sketch: Sketch, values: Tensor, target: Distribution, step_size: float) -> Tensor:
    """One TD update of `values` toward `target`: by default, a gradient descent step on `sketch.loss`."""
    if isinstance(sketch, Categorical):  # interpolate toward the projected target
        return values.lerp(sketch.project(target), step_size)
    if isinstance(sketch, Moments):  # raw moments are linear in the distribution, so mix (equation 8.16)
        components = sketch.impute(torch.stack([values, sketch.project(target)], -2))
        return sketch.project(components.mix(values.new_tensor([1 - step_size, step_size])))
    values = values.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(sketch.loss(values, target).sum(), values)
    return values.detach() - step_size / 2 * gradient


def _sample_indices(probs: Tensor, generator: torch.Generator) -> Tensor:
    cumulative = probs.cumsum(-1)
    uniform = torch.rand(*probs.shape[:-1], 1, dtype=probs.dtype, generator=generator)
    return (cumulative <= uniform * cumulative[..., -1:]).sum(-1)
