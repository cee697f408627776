"""What an agent needs in order to act: its networks, memory and policy."""

import copy
import functools
from dataclasses import replace

import torch
from torch import Tensor

from .. import hardware
from ..capture import ActorStream, Backend
from ..config.agent_config import AgentConfig
from ..config.schema import GRUMemory, HistoryMemory
from ..envs import VectorEnvOptions
from ..memory import Context, History, Memory, Recurrence, StockMemory
from ..networks import MLP, Architecture, ContinuousCritic, Critic, DiscreteCritic, GaussianActor
from ..networks.stock_embedding import StockCode
from ..policies import (
    ActionScorer,
    ActorPolicy,
    CEMPolicy,
    ConstantPolicy,
    ConstrainedPolicy,
    EpsilonGreedy,
    FixedPolicy,
    GaussianNoise,
    GreedyPolicy,
    Policy,
)
from ..risk import StaticCVaR
from ..sketches import MMD, Categorical, Moments, Quantiles
from ..sketches.anchored import Anchored
from ..training.actor import Actor
from ..training.collector import Collector
from ..training.counters import EpisodeTracker
from ..training.metrics import MetricSums
from ..training.optimizer import Adam
from ..training.rng import RngState
from ..training.state import TrainState
from .envs import build_env_source
from .replay import get_action_column


def build_memory(config: AgentConfig) -> Memory:
    if not isinstance(config.risk, StaticCVaR):
        return Memory()
    names, sample_size = (
        [component.name for component in config.spec.components],
        16 if config.spec.observation.is_image else 256,
    )
    return StockMemory(config.risk.alpha, config.settings.gamma, sample_size, names)


def build_context(config: AgentConfig, critic: Critic, device: torch.device) -> Context:
    if isinstance(config.settings.memory, HistoryMemory):
        return History(config.components, device)
    return Recurrence(critic) if critic.recurrence else Context()


def build_critic(config: AgentConfig, memory: Memory, device: torch.device) -> Critic:
    settings, network, spec = config.settings, config.settings.network, config.spec
    is_fastest = network.precision == "fastest" and hardware.has_fast_bfloat16(device)
    architecture = Architecture(
        hidden_size=network.hidden,
        dueling=network.dueling,
        noisy=network.noisy,
        layer_norm=network.layer_norm,
        bfloat16=is_fastest or network.precision == "bfloat16",
        noise_scale=network.noise_scale,
        depth=network.depth,
        member_count=network.critics,
        recurrent_size=settings.memory.size if isinstance(settings.memory, GRUMemory) else 0,
    )
    is_anchored = (
        network.anchor_mean and type(config.head) in (Quantiles, Categorical, MMD) and config.head.size > 1
    )
    parts = config.encoder, Anchored(config.head) if is_anchored else config.head, architecture
    if not spec.is_continuous:
        build = functools.partial(
            DiscreteCritic, config.components[0], spec.action.count, other_components=config.components[1:]
        )
        discrete = build(*parts, memory.build_embedding)
        if (
            config.is_offline
            and not config.policy
            and (settings.offline.weight or settings.offline.min_ratio)
        ):
            discrete.behavior = build(
                config.encoder, Moments(1), replace(architecture, dueling=False, noisy=False)
            )
        return discrete.to(device)
    (action_size,), _ = spec.action.encoding
    critic = ContinuousCritic(
        config.components, action_size, *parts, StockCode() if memory.state_names else None
    )
    if settings.algorithm == "actor_critic" and not config.policy:
        layers = MLP(settings.actor.hidden, network.depth, network.layer_norm)
        critic.actor = GaussianActor(critic.feature_count, action_size, layers, settings.actor.temperature)
    return critic.to(device)


def build_state(config: AgentConfig, device: torch.device) -> TrainState:
    settings, optimizer = config.settings, config.settings.optimizer
    rng, memory = RngState(settings.seed, device, settings.threads), build_memory(config)
    with rng.activate():
        critic = build_critic(config, memory, device)
    parameters = dict(critic.named_parameters())
    actor_parameters = [
        parameters.pop(name) for name in list(parameters) if name.startswith(("actor.", "behavior."))
    ]
    options = optimizer.eps, optimizer.max_norm, optimizer.weight_decay
    acting_critic = copy.deepcopy(critic).requires_grad_(False) if optimizer.average else critic
    return TrainState(
        critic=critic,
        target_critic=copy.deepcopy(critic).requires_grad_(False),
        acting_critic=acting_critic,
        optimizer=Adam(list(parameters.values()), *options),
        actor_optimizer=Adam(actor_parameters, *options) if actor_parameters else None,
        memory=memory.to(device),
        context=build_context(config, acting_critic, device),
        loss_sum=torch.zeros((), device=device),
        metric_sums=MetricSums(device),
        rng=rng,
        episodes=EpisodeTracker([0.0] * settings.num_envs),
    )


def build_scorer(config: AgentConfig, critic: ContinuousCritic) -> ActionScorer:
    return ActionScorer(critic, config.risk, is_pessimistic=config.settings.target.ensemble == "min")


def build_policy(config: AgentConfig, critic: Critic, explores: bool = False) -> Policy:
    if config.policy:
        return FixedPolicy(config.policy, config.spec)
    if isinstance(critic, DiscreteCritic) and critic.behavior:
        offline = config.settings.offline
        return ConstrainedPolicy(critic, config.risk, critic.behavior, offline.weight, offline.min_ratio)
    if not isinstance(critic, ContinuousCritic):
        return ConstantPolicy() if config.spec.action.count == 1 else GreedyPolicy(critic, config.risk)
    if critic.actor:
        return ActorPolicy(build_scorer(config, critic), critic.actor, explores)
    cem = config.settings.cem
    return CEMPolicy(build_scorer(config, critic), cem.rounds, cem.samples, cem.elites)


def build_exploration(config: AgentConfig, critic: Critic, epsilon: Tensor) -> Policy:
    policy, noise = build_policy(config, critic, explores=True), config.settings.explore.noise
    return EpsilonGreedy(GaussianNoise(policy, noise) if noise else policy, epsilon)


def choose_network_backend(config: AgentConfig, device: torch.device) -> Backend:
    """On a CPU the user's own components run eagerly, so they need not follow the rules for captured code."""
    if not config.settings.capture or device.type == "cuda":
        return "cuda" if config.settings.capture else None
    parts = [config.head, config.risk, config.encoder]
    fields = [value for part in parts for value in getattr(part, "__dict__", {}).values()]
    is_built_in = all(type(part).__module__.startswith("distrl_torch.") for part in parts)
    return "cpu" if is_built_in and not any(map(callable, fields)) and device.type == "cpu" else None


def choose_acting_backend(config: AgentConfig, device: torch.device) -> Backend:
    """For functions that may also step a tensor environment, which is one of the user's components."""
    backend = choose_network_backend(config, device)
    return None if backend == "cpu" and not config.env.is_built_in and config.env.is_batched else backend


def build_evaluation_collector(
    config: AgentConfig, state: TrainState, options: VectorEnvOptions, epsilon: float
) -> Collector:
    """A collector that acts with the current weights, and records nothing."""
    device = state.rng.device
    policy = EpsilonGreedy(build_policy(config, state.acting_critic), torch.tensor(epsilon, device=device))
    actor = Actor(policy, state.memory, options.num_envs * config.spec.player_count, context=state.context)
    collector_class, create_env = build_env_source(config, options, device)
    return collector_class(
        actor,
        lambda _: create_env(options.seed),
        ActorStream(device),
        choose_acting_backend(config, device),
        action_column=get_action_column(config),
    )
