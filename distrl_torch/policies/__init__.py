"""Action selection, the same for training, targets, evaluation, video and export."""

from .base import ConstantPolicy, Policy, predict_distribution
from .constrained import ConstrainedPolicy
from .continuous import ActionScorer, ActorPolicy, CEMPolicy, ContinuousPolicy
from .exploration import EpsilonGreedy, GaussianNoise
from .fixed import FixedPolicy, PolicyFunction, PolicyTable
from .greedy import GreedyPolicy, score_returns

__all__ = [
    "ActionScorer",
    "ActorPolicy",
    "CEMPolicy",
    "ConstantPolicy",
    "ConstrainedPolicy",
    "ContinuousPolicy",
    "EpsilonGreedy",
    "FixedPolicy",
    "GaussianNoise",
    "GreedyPolicy",
    "Policy",
    "PolicyFunction",
    "PolicyTable",
    "predict_distribution",
    "score_returns",
]
