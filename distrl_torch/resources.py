"""How large a replay fits in the machine's memory, and where."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from . import checkpoint, hardware
from .config.agent_config import AgentConfig
from .errors import require
from .factory import build_replay, estimate_row_bytes
from .replay.buffer import ROWS_PER_STEP, ReplayBuffer, compute_min_capacity

log = logging.getLogger(__name__)

HOST = torch.device("cpu")
GPU_RESERVE_BYTES = 2 * 2**30
"""GPU memory that the replay must leave free for activations and graphs."""
MAX_MEMORY_FRACTION = 0.9
"""The fraction of the free host memory above which a replay is rejected."""
AUTO_MEMORY_FRACTION = 0.5
"""The fraction of the free host memory that `replay.capacity=auto` takes at most."""
JOB_MEMORY_VARIABLE = "DISTRL_JOB_MEMORY_BYTES"
"""Set for each job of a joblib sweep: its part of the host memory that was free when the sweep started."""


def read_job_memory_bytes() -> int | None:
    return int(os.environ.get(JOB_MEMORY_VARIABLE, 0)) or None


def estimate_replay_bytes(config: AgentConfig) -> int:
    logged = config.dataset.load() if config.dataset else None
    row_count = logged.step_count + logged.episode_count if logged else 0
    return estimate_row_bytes(config) * (
        row_count + config.settings.replay.capacity * (not config.is_offline)
    )


def replace_capacity(config: AgentConfig, capacity: int) -> AgentConfig:
    replay = config.settings.replay.model_copy(update={"capacity": capacity})
    return dataclasses.replace(config, settings=config.settings.model_copy(update={"replay": replay}))


def fit_replay(config: AgentConfig, steps: int | None = None, free_bytes: int | None = None) -> AgentConfig:
    """Size an automatic capacity for the memory, and for a run of `steps`. A given capacity is unchanged."""
    settings = config.settings
    if (capacity := settings.replay.max_capacity) is None or config.is_offline:
        return config
    free_bytes = hardware.get_free_bytes(HOST) if free_bytes is None else free_bytes
    minimum = compute_min_capacity(config.stream_count, settings.n_step, config.components)
    if steps is not None:  # nothing is evicted, even if every step ends an episode
        capacity = min(capacity, minimum + ROWS_PER_STEP * steps)
    row_bytes = estimate_row_bytes(config)
    memory_limit = max(int(AUTO_MEMORY_FRACTION * free_bytes / row_bytes), minimum)
    return replace_capacity(config, min(capacity, memory_limit))


def fits_on_gpu(config: AgentConfig, device: torch.device, job_count: int = 1) -> bool:
    """Whether the replay goes to `device`, if `job_count` such jobs share it."""
    return (
        device.type == "cuda"
        and config.settings.replay.device == "auto"
        and job_count * (estimate_replay_bytes(config) + GPU_RESERVE_BYTES) < hardware.get_free_bytes(device)
    )


def choose_replay_device(config: AgentConfig, device: torch.device) -> torch.device:
    """`device` if the replay fits there, and otherwise the CPU."""
    if fits_on_gpu(config, device):
        return device
    replay, required = config.settings.replay, estimate_replay_bytes(config)
    if device.type == "cuda" and replay.device == "auto":
        log.warning("The replay (%.1f GB) does not fit on the GPU, so it is in host memory.", required / 1e9)
    free = hardware.get_free_bytes(HOST)
    require(
        required < MAX_MEMORY_FRACTION * free or not config.is_offline,
        f"The dataset needs {required / 1e9:,.1f} GB, and {free / 1e9:.1f} GB of memory is available.",
    )
    require(
        required < MAX_MEMORY_FRACTION * free,
        f"replay.capacity={replay.capacity} needs {required / 1e9:,.1f} GB, and {free / 1e9:.1f} GB of "
        f"memory is available. Lower it to {int(0.8 * free / required * replay.capacity)} or less.",
    )
    return HOST


def require_room_for_seeds(configs: Sequence[AgentConfig], free_bytes: int) -> None:
    config, required = configs[0], sum(map(estimate_replay_bytes, configs))
    device = hardware.find_device(config.settings.device)
    if fits_on_gpu(config, device):  # stacking a column holds two copies of it for a moment
        required, free_bytes = 2 * required + GPU_RESERVE_BYTES, hardware.get_free_bytes(device)
    require(
        required < MAX_MEMORY_FRACTION * free_bytes,
        f"The replays of {len(configs)} seeds need {required / 1e9:,.1f} GB, and {free_bytes / 1e9:,.1f} GB "
        "is free. Lower num_seeds or replay.capacity.",
    )


def read_stored_replay(config: AgentConfig, contents: dict[str, Any], run_directory: Path) -> ReplayBuffer:
    """The replay of the checkpoint with these `contents`, in host memory."""
    replay = build_replay(replace_capacity(config, contents["config"]["replay"]["capacity"]), HOST)
    store = checkpoint.ReplayShardStore((run_directory / checkpoint.STATE_PATH).parent)
    checkpoint.restore_replay(replay, contents, store)
    return replay
