"""Neurons with asymmetric learning rates for positive and negative errors encode a distribution."""

import torch

import distrl_torch as drl
from distrl_torch.analysis.plots import figure

torch.manual_seed(0)
modes, probs = torch.tensor([1.0, 5.0, 10.0]), torch.tensor([0.3, 0.5, 0.2])
rewards = (modes[probs.multinomial(20_000, replacement=True)] + 0.3 * torch.randn(20_000)).double()

sketch = drl.Expectiles(31, spacing="even")
# Each neuron converges to the expectile at level positive_rate / (positive_rate + negative_rate).
positive_rate, negative_rate = sketch.levels.table, 1 - sketch.levels.table
values = torch.zeros_like(positive_rate)
for step, reward in enumerate(rewards):
    error = reward - values
    values += 10 / (20 + step) * torch.where(error > 0, positive_rate, negative_rate) * error
decoded = sketch.impute(values).atoms()

fig, (value_axes, cdf_axes) = figure(2)
value_axes.plot(positive_rate, values, "o", markersize=4)
value_axes.set(xlabel="expectile level", ylabel="learned value")
drl.Atoms.of(rewards).plot(cdf_axes, ["rewards"], cdf=True)
decoded.plot(cdf_axes, ["decoded"], cdf=True).set(xlabel="reward")
fig.savefig("dopamine.png")
