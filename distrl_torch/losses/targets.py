"""Target rules: a batch of transitions to the target distribution of each, `[B]`."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..distributions import Distribution, bellman
from ..networks import Critic
from ..policies import ActorPolicy, Policy
from ..specs import Batch, Observation, compare_actions, map_arrays
from .ensemble import EnsembleRule, mix_members

TargetRule = Callable[[Batch], Distribution]


@dataclass(frozen=True)
class BootstrapTarget:
    """The n-step return, bootstrapped from `critic`'s distribution for the action of `policy`.

    A `policy` that reads the online critic gives double Q-learning (van Hasselt, Guez and Silver 2016).
    With `K > 1`, the return is cut where the recorded action first differs from the policy's (Watkins 1989),
    so that it does not depend on the behavior policy.
    """

    critic: Critic
    policy: Policy
    reduce_ensemble: EnsembleRule = mix_members

    def __call__(self, batch: Batch) -> Distribution:
        observation = map_arrays(lambda array: array.flatten(0, 1), batch.next_observation)
        encoding = self.critic(observation) if self.policy.critic is self.critic else None
        action = self.policy.select_action(observation, encoding)
        cut = _find_trace_cuts(batch, action)
        encoding = self.critic(map_arrays(cut, observation)) if encoding is None else cut(encoding)
        next_returns = self.reduce_ensemble(self.critic, self.critic.compute_outputs(encoding, cut(action)))
        return bellman(next_returns, cut(batch.reward.flatten()), cut(batch.discount.flatten()))


def _find_trace_cuts(batch: Batch, action: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from `[B * K, ...]` to `[B, ...]` that selects where each row bootstraps."""
    if (length := batch.reward.shape[1]) == 1:
        return lambda array: array
    agrees = compare_actions(action.unflatten(0, (-1, length))[:, :-1], batch.next_action)
    indices = torch.arange(0, len(action), length, device=action.device) + agrees.cumprod(1).sum(1)
    return lambda array: array.index_select(0, indices)


@dataclass(frozen=True)
class SoftTarget:
    """SAC's target: the next action is sampled, and earns an entropy bonus (Haarnoja et al. 2018).

    The result is not a distribution of returns.
    """

    critic: Critic
    policy: ActorPolicy
    reduce_ensemble: EnsembleRule

    def __call__(self, batch: Batch) -> Distribution:
        observation, actor = map_arrays(lambda array: array[:, 0], batch.next_observation), self.policy.actor
        action, log_density = actor.sample_action(actor(self.policy.critic(observation)))
        returns = self.reduce_ensemble(
            self.critic, self.critic.compute_outputs(self.critic(observation), action)
        )
        bonus = -actor.log_temperature.exp() * self.critic.normalizer.scale * log_density
        discount = batch.discount[:, 0]
        return bellman(returns, batch.reward[:, 0].addcmul(discount, bonus), discount)


@dataclass(frozen=True)
class MunchausenTarget:
    """Soft values, with the action's scaled log-probability added to its reward (Vieillard et al. 2020).

    The result is not a distribution of returns. The constants are the paper's, for clipped rewards.
    `critic` gives the soft values, and `bonus_critic` the log-probability.
    """

    critic: Critic
    bonus_critic: Critic
    temperature: float = 0.03
    bonus_scale: float = 0.9
    min_log_policy: float = -1.0

    def __call__(self, batch: Batch) -> Distribution:
        critic, observation = self.critic, batch.observation
        log_probs = self._compute_log_policy(self.bonus_critic.predict(observation), observation)
        log_prob = log_probs.gather(1, batch.action[:, None])
        bonus = self.bonus_scale * (self.temperature * log_prob.squeeze(1)).clamp_min(self.min_log_policy)
        next_observation = map_arrays(lambda array: array[:, 0], batch.next_observation)
        outputs = critic(next_observation)
        log_policy = self._compute_log_policy(critic.to_distribution(outputs), next_observation)
        policy = log_policy.exp()
        values = (policy.unsqueeze(-1) * critic.sketch.decode(outputs)).sum(1)
        entropy = -self.temperature * (policy * log_policy).sum(1)
        next_returns = critic.normalizer.unnormalize(critic.sketch.impute(values)).affine(entropy, 1.0)
        return bellman(next_returns, batch.reward[:, 0] + bonus, batch.discount[:, 0])

    def _compute_log_policy(self, returns: Distribution, observation: Observation) -> Tensor:
        logits = returns.mean() / self.temperature
        return torch.where(observation["action_mask"], logits, -1e30).log_softmax(1)
