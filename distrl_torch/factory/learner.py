"""The targets and the losses of each algorithm."""

import functools

from ..config.agent_config import AgentConfig
from ..losses import (
    PRIORITY_RULES,
    ActorLoss,
    BootstrapTarget,
    ConservativeLoss,
    CriticLoss,
    ImitationLoss,
    MunchausenTarget,
    SoftTarget,
    TargetRule,
)
from ..losses.ensemble import EnsembleRule, mix_members, select_lowest_mean, truncate_mixture
from ..networks.recurrence import attach_states
from ..policies import ActorPolicy, ConstrainedPolicy
from ..training.learner import Learner, ModulePair, Objective, WeightAverage
from ..training.state import TrainState
from .acting import build_policy


def build_target_rule(config: AgentConfig, state: TrainState) -> TargetRule:
    target = config.settings.target
    if target.munchausen:
        critics = {"online": state.critic, "target": state.target_critic}
        return MunchausenTarget(state.target_critic, critics[target.bonus_network])
    rules: dict[str, EnsembleRule] = {
        "mixture": mix_members,
        "min": select_lowest_mean,
        "truncated": functools.partial(truncate_mixture, fraction=target.truncation),
    }
    policy = build_policy(config, state.critic if target.double else state.target_critic)
    if target.entropy and isinstance(policy, ActorPolicy):
        return SoftTarget(state.target_critic, policy, rules[target.ensemble])
    return BootstrapTarget(state.target_critic, policy, rules[target.ensemble])


def build_learner(config: AgentConfig, state: TrainState, target_rule: TargetRule) -> Learner:
    settings = config.settings
    priority_rule = PRIORITY_RULES[settings.replay.priority_source]
    parts, conservatism = (
        (state.critic, target_rule, settings.network.shift, priority_rule),
        settings.offline.conservatism,
    )
    critic_loss = ConservativeLoss(*parts, conservatism) if conservatism else CriticLoss(*parts)
    objectives, policy = [Objective(critic_loss, state.optimizer)], build_policy(config, state.critic)
    if state.actor_optimizer and isinstance(policy, ActorPolicy):
        entropy, weight = settings.actor.entropy * policy.actor.action_size, settings.offline.weight
        actor_loss = ActorLoss(policy.actor, policy.score, entropy, weight * config.is_offline)
        objectives.append(Objective(actor_loss, state.actor_optimizer, settings.actor.every))
    if state.actor_optimizer and isinstance(policy, ConstrainedPolicy):
        objectives.append(Objective(ImitationLoss(policy.behavior), state.actor_optimizer))
    return Learner(
        objectives=objectives,
        target_pairs=[ModulePair(state.critic, state.target_critic)],
        target_blend=settings.target.blend,
        relabel_batch=lambda batch: state.memory.relabel_batch(attach_states(state.critic, batch)),
        batch_size=settings.batch_size,
        loss_sum=state.loss_sum,
        average=WeightAverage(state.critic, state.acting_critic) if settings.optimizer.average else None,
        metric_sums=state.metric_sums,
    )
