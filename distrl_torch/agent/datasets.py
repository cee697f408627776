"""Datasets from an agent's own episodes, and from a run's replay."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import checkpoint, datasets
from ..config.restore import restore_config
from ..datasets import Dataset
from ..datasets.dataset import Columns
from ..envs import EnvSpec
from ..envs.logged import decode_episodes
from ..errors import require
from ..resources import read_stored_replay
from ..training.collector import Collector


def load_dataset(path: str | os.PathLike[str], columns: Columns | None = None) -> Dataset:
    """Load logged episodes.

    Args:
        path: A CSV or Parquet table, a Minari directory or local id, or a run directory with a replay.
        columns: A table's names for the roles, as in `{"action": "dose", "observation": ["x", "y"]}`.
    """
    is_run = (
        isinstance(path, str | os.PathLike) and (Path(path).expanduser() / checkpoint.STATE_PATH).exists()
    )
    if not is_run:
        return datasets.load_dataset(path, columns)
    require(not columns, f"columns applies only to tables, and {path} is a run directory.")
    return read_run_dataset(Path(path).expanduser().absolute())


def read_run_dataset(directory: Path) -> Dataset:
    """The replay's transitions. An episode that is unfinished or partly evicted is truncated."""
    contents = checkpoint.read_agent(directory)
    require(
        "replay" in contents["state"],
        f"{directory} has no replay in the current format: it was trained offline or with "
        "checkpoint.replay=false, or it needs to be resumed once.",
    )
    config = restore_config(contents, {}, "cpu", trust=False)
    replay = read_stored_replay(config, contents, directory)
    storage, starts = replay.storage, replay.sampler.start
    indices = storage.list_indices((starts - 1).tolist(), storage.cursor.tolist())
    first = storage.read("first", indices).numpy()
    stream_lengths = (storage.cursor - starts + 1).numpy()
    first[np.cumsum(stream_lengths) - stream_lengths] = True
    is_kept = ~(first & np.append(first[1:], True))  # an episode needs a transition
    indices, first = indices[is_kept], first[is_kept]
    require(len(indices), f"The replay of {directory} is empty.")
    stops = np.append(np.flatnonzero(first)[1:], len(first))
    observations = {name: rows.numpy() for name, rows in replay.gather_observations(indices, 0).items()}
    for spec in config.spec.components:  # without any longer history
        observations[spec.name] = observations[spec.name][:, -spec.stack_size :]
    dataset = decode_episodes(
        config.spec,
        observations,
        storage.read("action", indices[~first]).numpy(),
        rewards=storage.read("reward", indices[~first]).numpy(),
        episode_lengths=np.diff(stops, prepend=0) - 1,
        terminated=storage.read("terminated", indices[stops - 1]).numpy(),
    )
    return replace(dataset, source=str(directory))


def collect_episodes(collector: Collector, spec: EnvSpec, episode_count: int) -> Dataset:
    """Environment `e` of `E` runs episodes `e`, `e + E`, ..., as in an evaluation."""
    observations: defaultdict[Any, list[Any]] = defaultdict(list)
    steps: defaultdict[Any, list[Any]] = defaultdict(list)
    names, episodes = (
        [*(part.name for part in spec.components), "action_mask"],
        np.arange(collector.actor.count),
    )
    time_step = collector.reset()
    while (is_running := episodes < episode_count).any():
        for index in np.flatnonzero(is_running & time_step.done):
            observations[episodes[index]].append(
                [time_step.observation[name][index].copy() for name in names]
            )
        actions, time_step = collector.wait_for_actions(), collector.step()
        for index in np.flatnonzero(is_running & time_step.valid):
            row = [time_step.final_observation[name][index].copy() for name in names]
            observations[episodes[index]].append(row)
            steps[episodes[index]].append(
                (actions[index], time_step.raw_reward[index], time_step.terminated[index])
            )
        episodes += len(episodes) * time_step.done
    order = range(episode_count)
    columns = zip(*(row for episode in order for row in observations[episode]), strict=True)
    actions, rewards, _ = map(
        np.array, zip(*(step for episode in order for step in steps[episode]), strict=True)
    )
    return decode_episodes(
        spec,
        dict(zip(names, map(np.array, columns), strict=True)),
        actions,
        rewards=rewards,
        episode_lengths=np.array([len(steps[episode]) for episode in order]),
        terminated=np.array([steps[episode][-1][2] for episode in order]),
    )
