"""Restore a replay from a checkpoint, also with another capacity or without some of its shards."""

from typing import Any

import torch

from ..replay import PrioritizedSampler, ReplayBuffer
from .shards import ReplayShardStore


def restore_replay(replay: ReplayBuffer, contents: dict[str, Any], store: ReplayShardStore) -> None:
    """`contents` is a run's checkpoint. A smaller replay keeps the newest rows of each stream."""
    storage, sampler, state = replay.storage, replay.sampler, contents["state"]["replay"]
    stored, cursor = state["sampler"], state["cursor"]
    storage.cursor.copy_(cursor)
    lost_count = store.load(storage, contents["shards"])
    stream_capacity = contents["config"]["replay"]["capacity"] // len(cursor)
    if not lost_count and stream_capacity == replay.stream_capacity:
        return replay.load_state_dict(state)

    oldest = torch.tensor(store.shards[0][0]) + 1 if store.shards else cursor
    start = stored["start"].maximum(cursor - min(stream_capacity, replay.stream_capacity))
    start = start.maximum(oldest.minimum(cursor))
    stop = stored["stop"].maximum(start)
    indices = storage.list_indices(start.tolist(), stop.tolist())
    is_transition = ~storage.read("first", indices)
    adapted = stored | {"start": start, "stop": stop}
    if isinstance(sampler, PrioritizedSampler):
        old_length = storage.length - replay.stream_capacity + stream_capacity
        old_rings = stored["priorities"].flatten()[: len(cursor) * old_length].view(len(cursor), -1)
        values = [
            ring[torch.arange(a, b) % old_length] for ring, a, b in zip(old_rings, start, stop, strict=True)
        ]
        priorities = torch.zeros_like(sampler.priorities)
        priorities.view(-1)[indices] = torch.cat(values).to(priorities.device) * is_transition
        adapted |= {"priorities": priorities, "block_sums": priorities.sum(-1)}
    step_count = state["step_count"]
    if lost_count:  # the warm-up then replaces what it needs
        step_count = min(step_count, int(is_transition.sum()))
    replay.load_state_dict(state | {"sampler": adapted, "step_count": step_count})
