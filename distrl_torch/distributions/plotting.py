"""Histograms and CDFs of distributions."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from ..errors import UsageError
from .atoms import Atoms

MAX_CURVES = 64


def plot_atoms(atoms: Atoms, axes: Axes | None, labels: list[str] | None, cdf: bool) -> Axes:
    atoms = atoms.sorted()
    shape = -1, atoms.values.shape[-1]
    values, probs = (x.double().numpy(force=True).reshape(shape) for x in (atoms.values, atoms.probs))
    if len(values) > MAX_CURVES:
        raise UsageError(f"Can plot at most {MAX_CURVES} distributions, not {len(values)}: index the batch.")
    axes = axes or plt.subplots(layout="constrained")[1]
    low, high = float(atoms.quantile(0.001).min()), float(atoms.quantile(0.999).max())
    edges = np.histogram_bin_edges([low, high], bins=30)
    for row, label in enumerate(labels or [f"action {row}" for row in range(len(values))]):
        if cdf:
            axes.ecdf(values[row], weights=probs[row], label=label)
        else:
            bin_probs, _ = np.histogram(values[row].clip(low, high), edges, weights=probs[row])
            axes.stairs(bin_probs, edges, fill=True, alpha=0.5, label=label)
    axes.set(xlabel="return", ylabel="CDF" if cdf else "probability")
    if labels or len(values) > 1:
        axes.legend(frameon=False)
    return axes
