"""Treating expectiles as samples accumulates error along a chain; imputation avoids it."""

import distrl_torch as drl
from distrl_torch.analysis.plots import figure
from distrl_torch.tabular import as_samples, evaluate
from distrl_torch.tasks.textbook import n_chain

mdp, sketch = n_chain(), drl.Expectiles(11, spacing="even")
policy = mdp.uniform_policy()
expected = sketch.project(evaluate(mdp, policy, drl.Categorical(2001)))[:, 0]
estimates = {
    "naive": evaluate(mdp, policy, sketch, imputation=as_samples, tolerance=1e-6).values[:, 0],
    "imputed": sketch.project(evaluate(mdp, policy, sketch, tolerance=1e-6))[:, 0],
}
errors = {name: float((values - expected).abs().mean()) for name, values in estimates.items()}

fig, grid = figure(2)
for axes, (name, values) in zip(grid, estimates.items(), strict=True):
    axes.plot(expected, color="gray", linestyle=":")
    axes.plot(values, color="C0")
    axes.set(
        title=f"{name}: mean error {errors[name]:.3f}", xlabel="state", ylabel="expectiles (dotted: true)"
    )
fig.savefig("n_chain.png")
