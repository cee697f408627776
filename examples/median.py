"""The median is not Bellman closed: next-state medians do not determine a state's (example 8.10)."""

import torch

import distrl_torch as drl
from distrl_torch.analysis.plots import figure

zeros, ones, uniform = torch.zeros(401), torch.ones(401), torch.linspace(0.5, 1.5, 401)

fig, grid = figure(2)
medians = []
for axes, samples in zip(grid, (ones, uniform), strict=True):
    next_returns = drl.Atoms.of(torch.stack([zeros, samples]))
    mixture = next_returns.mix(torch.tensor([1 / 3, 2 / 3]))
    medians.append(float(mixture.quantile(0.5)))
    for label, returns in (
        ("next, 1/3", next_returns[0]),
        ("next, 2/3", next_returns[1]),
        ("mixture", mixture),
    ):
        returns.plot(axes, [f"{label}: median {returns.quantile(0.5):.2f}"], cdf=True)
    axes.axhline(0.5, color="gray", linestyle=":")
    axes.set(xlim=(-0.3, 1.7))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small", frameon=False)
fig.savefig("median.png")
