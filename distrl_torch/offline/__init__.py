"""Off-policy evaluation: the return distribution of a policy, from episodes of another."""

from .estimate import OffPolicyEstimate, evaluate_offline

__all__ = ["OffPolicyEstimate", "evaluate_offline"]
