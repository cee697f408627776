"""Priority rules: the error of each transition, by which a prioritized replay samples it."""

from collections.abc import Callable

from torch import Tensor

from ..distributions import Distribution

PriorityRule = Callable[[Tensor, Distribution, Distribution], Tensor]
"""The losses, and the predicted and target distributions in normalized units, to errors. All are `[B]`."""


def get_losses(losses: Tensor, predicted: Distribution, target: Distribution) -> Tensor:
    return losses


def compute_td_errors(losses: Tensor, predicted: Distribution, target: Distribution) -> Tensor:
    """`E|target - predicted|` for independent samples, as in Beyond The Rainbow (Clark et al. 2024)."""
    atoms, target_atoms = predicted.atoms(), target.atoms()
    distances = (target_atoms.values.unsqueeze(-2) - atoms.values.unsqueeze(-1)).abs()
    return atoms.expect((distances * target_atoms.probs.unsqueeze(-2)).sum(-1))


PRIORITY_RULES: dict[str, PriorityRule] = {"loss": get_losses, "td_error": compute_td_errors}
