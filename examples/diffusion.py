"""Repeated categorical projection adds variance to a deterministic return."""

import distrl_torch as drl
from distrl_torch.analysis.plots import figure

LENGTH = 20
table = [[[(1, min(s + 1, LENGTH - 1), s == LENGTH - 1, s == LENGTH - 1)]] for s in range(LENGTH)]
mdp = drl.tabular.MDP.from_table(table, gamma=0.95)

fig, grid = figure(3, width=3, height=2.5)
stds = []
for axes, size in zip(grid, (11, 51, 201), strict=True):
    returns = drl.tabular.evaluate(mdp, mdp.uniform_policy(), drl.Categorical(size, low=0, high=1))[0, 0]
    stds.append(float(returns.std()))
    axes.bar(returns.values.numpy(), returns.probs.numpy(), width=0.9 / size)
    axes.axvline(0.95 ** (LENGTH - 1), color="black", linestyle=":")
    axes.set(title=f"{size} atoms: s.d. {stds[-1]:.3f}", xlabel="return")
grid[0].set(ylabel="probability")
fig.savefig("diffusion.png")
