"""One-card solitaire: draw with replacement for a reward of 1 per card, until an ace."""

import numpy as np

import distrl_torch as drl
from distrl_torch.analysis.plots import figure
from distrl_torch.tasks.textbook import solitaire

returns = drl.tabular.evaluate(solitaire(), [[1]], drl.Categorical(201, low=0, high=200))[0, 0]
card_counts = np.arange(50)

fig, (axes,) = figure(width=5.5)
axes.bar(card_counts, returns.probs[:50].numpy(), alpha=0.6, label="categorical DP")
axes.plot(card_counts, (12 / 13) ** card_counts / 13, "k.", label="geometric")
axes.set(xlabel="return", ylabel="probability")
axes.legend(frameon=False)
fig.savefig("solitaire.png")
