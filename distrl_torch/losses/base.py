"""The interface of a loss."""

from typing import Any, NamedTuple, Protocol

from torch import Tensor

from ..specs import Batch


class LossResult(NamedTuple):
    """Each field is `[B]`. Only `losses` has a gradient."""

    losses: Tensor
    errors: Tensor
    """The basis of the replay's priorities."""
    values: Tensor
    """The predicted mean returns, in reward units."""


class Loss(Protocol):
    def compute_targets(self, batch: Batch) -> Any:
        """What the loss needs without gradients, as a value whose first axis can be sliced like `batch`."""

    def __call__(self, batch: Batch, targets: Any) -> LossResult: ...
