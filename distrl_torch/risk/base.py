"""The `Risk` interface."""

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass

from torch import Tensor

from ..distributions import Distribution
from ..errors import Constraint


class Risk(ABC):
    """A preference between distributions. Subclass it as a frozen dataclass."""

    def __post_init__(self) -> None:
        """Check each field against the constraints in its `Annotated` type, here and in the base classes."""
        for field in (field for cls in type(self).__mro__ if is_dataclass(cls) for field in fields(cls)):
            for constraint in getattr(field.type, "__metadata__", ()):
                if isinstance(constraint, Constraint):
                    constraint(field.name, getattr(self, field.name))

    @abstractmethod
    def __call__(self, returns: Distribution) -> Tensor:
        """The score of each distribution in the batch. Higher is better."""
