"""Random episodes as plain Python data, to compare a dataset with."""

from itertools import pairwise

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from distrl_torch.datasets import Dataset


def convert_to_lists(value):
    if isinstance(value, dict):
        return {key: convert_to_lists(entry) for key, entry in value.items()}
    return tuple(map(convert_to_lists, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def list_episodes(dataset):
    """`(observations, actions, rewards, terminated)` for each episode, as Gymnasium iterates over a batch."""
    batched_space = batch_space(dataset.observation_space, dataset.step_count + dataset.episode_count)
    observations = map(convert_to_lists, iterate(batched_space, dataset.observations))
    actions, rewards = iter(dataset.actions.tolist()), iter(dataset.rewards.tolist())
    return [
        (
            [next(observations) for _ in range(length + 1)],
            [next(actions) for _ in range(length)],
            [next(rewards) for _ in range(length)],
            terminated,
        )
        for length, terminated in zip(
            dataset.episode_lengths.tolist(), dataset.terminated.tolist(), strict=True
        )
    ]


def make_logs(generator):
    """Episodes of `(observation, action, reward, terminated, truncated)` rows, exact in float32."""
    logs = []
    for index in range(generator.randint(2, 12)):
        rows = [
            [
                [generator.randint(-99, 99) / 4, generator.randint(0, 1)],
                step % 3,
                generator.randint(-9, 9) / 2,
                False,
                False,
            ]
            for step in range(generator.randint(1 if index else 4, 5))
        ]
        rows[-1][3:] = generator.random() < 0.5, generator.random() < 0.5
        logs.append(rows)
    return logs


def compute_expected_episodes(logs):
    """The episodes of `logs` when there are no next observations."""
    episodes = []
    for rows in logs:
        terminated = rows[-1][3]
        pairs = list(pairwise([*rows, rows[-1]] if terminated else rows))
        if pairs:
            observations = [rows[0][0], *(following[0] for _, following in pairs)]
            episodes.append(
                (observations, [row[1] for row, _ in pairs], [row[2] for row, _ in pairs], terminated)
            )
    return episodes


def make_dataset(**fields):
    """A terminated episode of two steps and a truncated episode of one."""
    defaults = {
        "observation_space": spaces.Box(-9, 9, (1,)),
        "action_space": spaces.Discrete(2),
        "observations": [[0], [1], [2], [5], [7]],
        "actions": [0, 1, 1],
        "rewards": [0.5, 0.0, -1.0],
        "episode_lengths": [2, 1],
        "terminated": [True, False],
    }
    return Dataset(**defaults | fields)
