"""Compare two cliff-walking policies, along the edge and along the top row, at slip probability 0.25."""

import numpy as np

import distrl_torch as drl
from distrl_torch.analysis.plots import figure
from distrl_torch.tasks.finite import cliff

UP, RIGHT, DOWN = 0, 1, 2
mdp = cliff(gamma=0.95, rows=4, columns=6, slip=0.25, step_cost=0)
row, column = np.divmod(np.arange(mdp.states), 6)

fig, grid = figure(2)
cvars = {}
for axes, (name, path_row) in zip(grid, {"quick": 2, "safe": 0}.items(), strict=True):
    actions = np.select([column == 5, row > path_row, row < path_row], [DOWN, UP, DOWN], RIGHT)
    returns = drl.tabular.evaluate(mdp, np.eye(4)[actions], drl.Categorical(401))[18, UP]
    cvars[name] = float(drl.CVaR(0.25)(returns))
    returns.plot(axes).set(
        title=f"{name}: mean {returns.mean():.2f}, CVaR(0.25) {cvars[name]:.2f}", xticks=[-1, 0, 1]
    )
fig.savefig("cliff.png")
