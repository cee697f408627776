"""What the learner minimizes."""

from .actor import ActorLoss
from .base import Loss, LossResult
from .critic import CriticLoss
from .offline import ConservativeLoss, ImitationLoss
from .priorities import PRIORITY_RULES
from .targets import BootstrapTarget, MunchausenTarget, SoftTarget, TargetRule

__all__ = [
    "PRIORITY_RULES",
    "ActorLoss",
    "BootstrapTarget",
    "ConservativeLoss",
    "CriticLoss",
    "ImitationLoss",
    "Loss",
    "LossResult",
    "MunchausenTarget",
    "SoftTarget",
    "TargetRule",
]
