"""The replay buffer and its columns."""

import functools

import numpy as np
import torch

from ..config.agent_config import AgentConfig
from ..config.schema import GRUMemory
from ..datasets import Dataset
from ..envs.logged import encode_episodes
from ..policies import FixedPolicy
from ..replay import PrioritizedSampler, ReplayBuffer, UniformSampler
from ..replay.buffer import compute_min_capacity
from ..replay.storage import ColumnSpec, ColumnSpecs
from ..risk import StaticCVaR
from ..seeds import derive_seed


def get_action_column(config: AgentConfig) -> ColumnSpec:
    shape, dtype = config.spec.action.encoding
    return shape, getattr(torch, dtype)


def list_observation_columns(config: AgentConfig) -> ColumnSpecs:
    columns = {spec.name: (spec.frame_shape, getattr(torch, spec.dtype)) for spec in config.spec.components}
    columns["action_mask"] = (config.spec.action.count,), torch.bool
    return columns | {"policy_action": get_action_column(config)} if config.policy else columns


def list_memory_columns(config: AgentConfig) -> ColumnSpecs:
    memory, columns = config.settings.memory, dict[str, ColumnSpec]()
    if isinstance(config.risk, StaticCVaR):
        columns["stock"] = (), torch.float32
    return (
        columns | {"recurrent": ((memory.size,), torch.float32)} if isinstance(memory, GRUMemory) else columns
    )


def estimate_row_bytes(config: AgentConfig) -> int:
    columns = {**list_observation_columns(config), **list_memory_columns(config)}
    return ReplayBuffer.estimate_bytes(columns, get_action_column(config), 1)


def build_replay(config: AgentConfig, device: torch.device, row_count: int | None = None) -> ReplayBuffer:
    """With `row_count`, it has one stream for that many rows of a dataset."""
    settings, replay = config.settings, config.settings.replay
    padding = compute_min_capacity(1, settings.n_step, config.components)
    prioritized = functools.partial(
        PrioritizedSampler,
        exponent=replay.priority,
        initial_correction=replay.correction,
        final_correction=replay.final_correction,
    )
    return ReplayBuffer(
        list_observation_columns(config),
        prioritized if replay.priority else UniformSampler,
        capacity=row_count + padding if row_count else replay.capacity,
        stream_count=1 if row_count else config.stream_count,
        components=config.components,
        n_step=settings.n_step,
        gamma=settings.gamma,
        cut_traces=settings.cut_traces,
        device=device,
        memory_columns=list_memory_columns(config),
        player_count=config.spec.player_count,
        action_column=get_action_column(config),
    )


def build_dataset_replay(config: AgentConfig, dataset: Dataset, device: torch.device) -> ReplayBuffer:
    """A replay that holds `dataset`, with a sample of any fixed policy's action at each observation."""
    row_count = dataset.step_count + dataset.episode_count
    replay = build_replay(config, device, row_count)
    replay.fill_stream(encode_episodes(dataset, config.spec), row_count)
    columns = replay.storage.columns
    columns["greedy_action"].copy_(columns["action"])  # it is unknown which logged actions were exploratory
    if config.policy:
        masks = columns["action_mask"][:row_count].numpy(force=True)
        rng = np.random.default_rng(derive_seed(config.settings.seed, "dataset"))
        actions = FixedPolicy(config.policy, config.spec).sample_logged_actions(dataset, masks, rng)
        columns["policy_action"][:row_count] = torch.from_numpy(actions).to(device)
    return replay
