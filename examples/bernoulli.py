"""Bernoulli(1/2) rewards at discount 1/2 are the binary digits of a return that is uniform on [0, 2]."""

import distrl_torch as drl
from distrl_torch.analysis.plots import figure
from distrl_torch.tasks.textbook import bernoulli

fig, grid = figure(4, width=2.4, height=2.3)
for axes, iterations in zip(grid, (1, 2, 4, 8), strict=True):
    returns = drl.tabular.unprojected(bernoulli(), [[1]], iterations)[0, 0]
    axes.plot([0, 2], [0, 1], color="gray", linestyle=":")
    returns.plot(axes, cdf=True)
    axes.set(title=f"iteration {iterations}")
fig.savefig("bernoulli.png")
