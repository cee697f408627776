"""Ways to reduce the outputs of an ensemble, `[B, M, N]`, to one distribution for each target, `[B]`."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import pad

from ..distributions import Atoms, Distribution
from ..networks import ContinuousCritic, Critic, gather_actions

EnsembleRule = Callable[..., Distribution]
"""Called with a critic and its outputs."""


def mix_members(critic: Critic, outputs: Tensor) -> Distribution:
    return critic.to_distribution(outputs)


def select_lowest_mean(critic: ContinuousCritic, outputs: Tensor) -> Distribution:
    """The whole distribution of the member with the lowest mean, as in QR-SAC (Wurman et al. 2022)."""
    member = critic.to_member_distributions(outputs).mean().argmin(-1)
    return critic.to_member_distributions(gather_actions(outputs, member))


def truncate_mixture(critic: ContinuousCritic, outputs: Tensor, fraction: float) -> Distribution:
    """The mixture without its highest `fraction`, as in TQC (Kuznetsov et al. 2020)."""
    atoms = critic.to_distribution(outputs).atoms().sorted()
    cdf = pad(atoms.probs.cumsum(-1), (1, 0)).clamp_max(1 - fraction)
    return Atoms(atoms.values, cdf.diff() / cdf[..., -1:], ordered=True)
