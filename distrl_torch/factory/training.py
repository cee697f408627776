"""The training loop, and the fitter of the predictor."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from .. import hardware
from ..capture import ActorStream, Backend, CapturedFunction
from ..config.agent_config import AgentConfig
from ..config.schema import GRUMemory
from ..envs import VectorEnvOptions
from ..replay import ReplayBuffer, ReplayMixture, TransitionSource, WindowSampler
from ..seeds import derive_seed
from ..specs import Batch, map_arrays
from ..training.actor import Actor
from ..training.collector import Collector
from ..training.learner import Learner, ModulePair
from ..training.offline import OfflineTrainer
from ..training.prediction import PredictorFitter
from ..training.refit import Refitter
from ..training.rng import RngState
from ..training.schedule import Schedule
from ..training.state import TrainState
from ..training.trainer import Trainer
from ..training.updates import UpdateScheduler
from .acting import (
    build_context,
    build_exploration,
    build_policy,
    choose_acting_backend,
    choose_network_backend,
)
from .envs import build_env_source
from .learner import build_learner, build_target_rule
from .replay import build_dataset_replay, build_replay, get_action_column

MAX_INITIAL_OBSERVATIONS = 256
OFFLINE_UPDATES_PER_CALL = 4


def build_schedule(config: AgentConfig, device: torch.device) -> Schedule:
    settings, target = config.settings, config.settings.target
    # Updates that share a sample also share their targets' weights, noise and priorities.
    independent = not (
        target.double or target.blend < 1 or settings.replay.priority or settings.network.noisy
    )
    return Schedule(
        num_envs=OFFLINE_UPDATES_PER_CALL if config.is_offline else settings.num_envs,
        warmup_steps=settings.warmup_steps,
        update_every=1 if config.is_offline else settings.update_every,
        max_updates_per_call=16 if independent and device.type == "cuda" and settings.batch_size <= 64 else 4,
        target_update_every=target.every,
        initial_lr=settings.optimizer.lr,
        final_lr=settings.optimizer.lr * settings.optimizer.final_lr_ratio,
        decay_steps=settings.optimizer.decay_steps,
        average_fraction=settings.optimizer.average,
        final_epsilon=settings.explore.epsilon,
        exploration_steps=settings.explore.steps,
        actor_period=settings.actor.every if settings.algorithm == "actor_critic" else 1,
    )


def build_update(
    learner: Learner, source: TransitionSource, count: int, backend: Backend
) -> Callable[[], None]:
    """A function that samples `count` transitions, learns from them, and updates their priorities."""
    device = learner.loss_sum.device

    def update_on_device() -> None:
        indices, batch = source.sample(count)
        source.sampler.update_priorities(indices, learner.update(batch))

    if source.device == device:
        return CapturedFunction(update_on_device, backend)
    inputs: list[Batch] = []
    errors: dict[str, Tensor] = {}  # a graph overwrites the tensor of the call that it captured
    learn = CapturedFunction(lambda: errors.update(latest=learner.update(inputs[0])), backend)

    def update_from_host() -> None:
        indices, batch = source.sample(count)
        if not inputs:
            inputs.append(
                map_arrays(lambda array: torch.empty(array.shape, dtype=array.dtype, device=device), batch)
            )
        map_arrays(Tensor.copy_, inputs[0], batch)
        learn()
        source.sampler.update_priorities(indices, errors["latest"].cpu())

    return update_from_host


def build_update_scheduler(
    config: AgentConfig, state: TrainState, source: TransitionSource
) -> UpdateScheduler:
    settings, device, target_rule = config.settings, state.rng.device, build_target_rule(config, state)
    learner, schedule = build_learner(config, state, target_rule), build_schedule(config, device)
    refit = Refitter(
        state=state,
        policy=build_policy(config, state.acting_critic),
        target_rule=target_rule,
        gamma=settings.gamma,
        n_step=settings.n_step,
        normalizes_returns=settings.network.rescale and config.head.scale_free,
        blends_target=settings.target.blend < 1,
    )
    count, backend = schedule.updates_per_call * settings.batch_size, choose_network_backend(config, device)
    hardware.raise_mmap_threshold()
    return UpdateScheduler(
        state, learner, source, schedule, refit, build_update(learner, source, count, backend)
    )


def load_dataset_replay(config: AgentConfig, state: TrainState, device: torch.device) -> ReplayBuffer:
    """Also gives a new agent the extreme rewards and the initial observations of its dataset."""
    assert config.dataset
    replay = build_dataset_replay(config, config.dataset.load(), device)
    if not state.counters.steps:
        rows = {name: column[: int(replay.storage.cursor)] for name, column in replay.storage.columns.items()}
        for terminated in (False, True):
            if len(rewards := rows["reward"][~rows["first"] & (rows["terminated"] == terminated)]):
                state.return_range.add_rewards((float(reward), terminated) for reward in rewards.aminmax())
        starts = rows["first"].nonzero().flatten()
        starts = starts[:: math.ceil(len(starts) / MAX_INITIAL_OBSERVATIONS)]
        observation = {
            name: array.numpy(force=True) for name, array in replay.gather_observations(starts, 0).items()
        }
        state.memory.add_initial_observations(observation, np.ones(len(starts), bool))
    return replay


def build_trainer(
    config: AgentConfig, state: TrainState, replay_device: torch.device
) -> Trainer | OfflineTrainer:
    """With an environment, it also adds the actor's weights, the replay and the collector to `state`."""
    settings, device = config.settings, state.rng.device
    logged = load_dataset_replay(config, state, replay_device) if config.dataset else None
    if logged and config.is_offline:
        return OfflineTrainer(state, build_update_scheduler(config, state, logged))
    backend, replay = choose_acting_backend(config, device), build_replay(config, replay_device)
    source: TransitionSource = ReplayMixture(replay, logged, settings.offline.fraction) if logged else replay
    if isinstance(settings.memory, GRUMemory):
        source = WindowSampler(replay, settings.memory.length, settings.memory.burn_in)
    updates = build_update_scheduler(config, state, source)
    options = VectorEnvOptions(
        settings.num_envs, 0, settings.workers, keep_raw_observations=bool(config.policy), spec=config.spec
    )
    collector_class, create_env = build_env_source(config, options, device)
    critic, memory = (
        copy.deepcopy(state.acting_critic).requires_grad_(False).train(),
        copy.deepcopy(state.memory),
    )
    actor_modules = nn.ModuleDict({"critic": critic, "memory": memory})
    actor_pair = ModulePair(nn.ModuleList([state.acting_critic, state.memory]), actor_modules)
    epsilon = torch.ones((), device=device)
    with RngState(0, device, None).activate():  # its random memory state is replaced at the first reset
        actor = Actor(
            build_exploration(config, critic, epsilon),
            memory,
            config.stream_count,
            True,
            build_context(config, critic, device),
        )
    stream = ActorStream(device, state.rng.generators.get("cuda_actor"))
    collector = (collector_class if replay_device == device else Collector)(
        actor,
        lambda seed_step: create_env(derive_seed(settings.seed, "train", seed_step)),
        stream,
        backend,
        replay,
        get_action_column(config),
    )
    state.actor_modules, state.replay, state.collector = actor_modules, replay, collector
    return Trainer(
        state=state,
        updates=updates,
        collector=collector,
        replay=replay,
        schedule=updates.schedule,
        epsilon=epsilon,
        publish_replay=CapturedFunction(replay.publish, backend if replay_device == device else None),
        publish_weights=CapturedFunction(actor_pair.copy_tensors, backend),
    )


def build_predictor_fitter(config: AgentConfig, state: TrainState) -> PredictorFitter | None:
    """None if it is disabled, if the critic's targets are not returns, or if the policy never acted."""
    settings, prediction = config.settings, config.settings.prediction
    if not prediction.updates or settings.target.munchausen or config.is_offline:
        return None
    return PredictorFitter(
        state=state,
        policy=build_policy(config, state.acting_critic),
        rng_seed=derive_seed(settings.seed, "prediction"),
        max_updates=prediction.updates,
        window_fraction=prediction.window,
        batch_size=prediction.batch_size,
        learning_rate=prediction.lr,
        eps=settings.optimizer.eps,
        max_shift=settings.network.shift,
        player_count=config.spec.player_count,
        backend=choose_network_backend(config, state.rng.device),
    )
