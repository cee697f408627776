"""The replay buffer against a plain list."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.replay import PrioritizedSampler, ReplayBuffer, UniformSampler
from distrl_torch.specs import ObservationSpec, TimeStep, map_arrays

COLUMNS = {"frames": ((1,), torch.float32), "action_mask": ((2,), torch.bool)}
GAMMA = 0.5


class Transition(NamedTuple):
    stack: list[int]
    action: int
    reward: float
    terminated: bool
    next_stack: list[int]


def make_replay(capacity, stream_count, stack_size, n_step, cut_traces=False, sampler=UniformSampler):
    replay = ReplayBuffer(
        COLUMNS,
        sampler,
        capacity=capacity,
        stream_count=stream_count,
        components=[ObservationSpec((1,), "float32", stack_size)],
        n_step=n_step,
        gamma=GAMMA,
        cut_traces=cut_traces,
        device=torch.device("cpu"),
    )
    replay.storage.columns["frames"][:-1] = -1  # in place of uninitialized memory
    return replay


def compute_mask(stack):
    return [stack[-1] % 2 > 0, stack[-1] % 3 > 0]


def make_observation(stacks):
    masks = torch.tensor([compute_mask(stack) for stack in stacks])
    return {"frames": torch.tensor(stacks).float().unsqueeze(-1), "action_mask": masks}


class ListRecorder:
    """Adds random steps with unique frames to `replay`, and to a list of rows for each stream.

    A row is a `Transition`, or None for the first observation of an episode.
    """

    def __init__(self, replay, rng, done_probability):
        self.replay, self.rng, self.done_probability = replay, rng, done_probability
        self.frame_ids, self.count = itertools.count(1), len(replay.storage.cursor)
        self.streams = [[] for _ in range(self.count)]
        self.add_reset()

    def create_first_stack(self):
        return [0] * (self.replay.stack_size - 1) + [next(self.frame_ids)]

    def add_reset(self):
        self.stacks = [self.create_first_stack() for _ in range(self.count)]
        observation, zeros = make_observation(self.stacks), torch.zeros(self.count)
        false = zeros.bool()
        self.replay.add(
            TimeStep(observation, observation, zeros, zeros, false, ~false, false), {"action": zeros.long()}
        )
        for rows in self.streams:
            rows.append(None)

    def add_step(self):
        rng, count = self.rng, self.count
        actions, rewards = rng.integers(2, size=count), rng.integers(-3, 4, size=count).astype(np.float32)
        done = rng.random(count) < self.done_probability
        terminated = rng.random(count) < self.done_probability / 2  # without `done`, it is a lost life
        final_stacks = [[*stack[1:], next(self.frame_ids)] for stack in self.stacks]
        for i, rows in enumerate(self.streams):
            rows.append(Transition(self.stacks[i], actions[i], rewards[i], terminated[i], final_stacks[i]))
            rows.extend([None] if done[i] else [])
            self.stacks[i] = self.create_first_stack() if done[i] else final_stacks[i]
        observations = map(make_observation, (self.stacks, final_stacks))
        arrays = map(torch.tensor, (rewards, rewards, terminated, done, np.ones(count, bool)))
        self.replay.add(TimeStep(*observations, *arrays), {"action": torch.tensor(actions)})

    def list_windows(self, stream_capacity, n_step):
        """The transitions up to the episode's end of each complete window, by its first frame's id."""
        return {
            rows[i].stack[-1]: list(itertools.takewhile(bool, rows[i : i + n_step]))
            for rows in (stream[-stream_capacity:] for stream in self.streams)
            for i in range(len(rows) - n_step + 1)
            if rows[i]
        }


def list_bootstrap_points(window):
    """The discounted reward sum, the discount, the frame stack and the mask after each transition."""
    points, total, discount = [], 0, 1
    for step in window:
        total, discount = total + discount * step.reward, discount * GAMMA * (not step.terminated)
        points.append((total, discount, step.next_stack, compute_mask(step.next_stack)))
    return points


def sample_published_indices(replay):
    indices, weights = replay.sampler.sample(1500)
    return indices[weights > 0].unique()


def gather_and_record_reads(replay, indices):
    """The batch, and every storage index that was read for it."""
    read, read_indices = replay.storage.read, set()

    def record_read(name, rows):
        read_indices.update(rows.flatten().tolist())
        return read(name, rows)

    replay.storage.read = record_read
    batch = replay.gather(indices, torch.ones(len(indices)))
    del replay.storage.read
    return batch, read_indices


def assert_batch_matches_windows(batch, windows, n_step, cut_traces):
    for observation in (batch.observation, batch.next_observation):
        observation["frames"] = observation["frames"].squeeze(-1)
    batch = map_arrays(torch.Tensor.tolist, batch)
    stacks, next_observation = batch.observation["frames"], batch.next_observation
    assert sorted(stack[-1] for stack in stacks) == sorted(windows)
    for i, stack in enumerate(stacks):
        window = windows[stack[-1]]
        assert (stack, batch.action[i]) == window[0][:2]
        assert batch.observation["action_mask"][i] == compute_mask(stack)
        fields = batch.reward, batch.discount, next_observation["frames"], next_observation["action_mask"]
        points, expected = (
            list(zip(*(field[i] for field in fields), strict=True)),
            list_bootstrap_points(window),
        )
        if cut_traces:
            assert points[: len(window)] == expected
            next_actions = [step.action for step in window[1:]] + [-1]
            assert batch.next_action[i][: len(window)] == next_actions[: n_step - 1]
        else:
            assert points == expected[-1:]


@pytest.mark.parametrize("seed", range(40))
def test_published_transitions_match_a_plain_list(seed):
    rng = np.random.default_rng(seed)
    stream_count, stack_size, n_step = (int(rng.integers(1, 5)) for _ in range(3))
    capacity, cut_traces = 2 * stream_count * (n_step + stack_size) + int(rng.integers(30)), seed % 2 == 1
    prioritized = functools.partial(PrioritizedSampler, exponent=0.5, initial_correction=0.4)
    sampler = UniformSampler if seed % 3 else prioritized
    replay = make_replay(capacity, stream_count, stack_size, n_step, cut_traces, sampler)
    recorder, checked_count = ListRecorder(replay, rng, rng.choice([0.02, 0.3, 1.0])), 0
    frames = replay.storage.columns["frames"]
    for _ in range(55):
        replay.publish()
        assert replay.get_last_frames().flatten().tolist() == [stack[-1] for stack in recorder.stacks]
        read_indices = set()
        if windows := recorder.list_windows(capacity // stream_count, n_step):
            batch, read_indices = gather_and_record_reads(replay, sample_published_indices(replay))
            assert_batch_matches_windows(batch, windows, n_step, cut_traces)
            checked_count += len(windows)

        previous_frames = frames.clone()
        if rng.random() < 0.05:  # a resume that could not restore the environments
            recorder.add_reset()
        else:
            recorder.add_step()
        written_indices = set((frames != previous_frames).nonzero()[:, 0].tolist())
        assert len(written_indices) == 2 * stream_count
        assert not written_indices & read_indices, "`add` wrote a row that a concurrent update may read"
    assert checked_count > 30
    assert replay.storage.cursor.min() > replay.storage.length


def test_wrapped_ring_keeps_the_newest_complete_windows():
    replay = make_replay(capacity=8, stream_count=1, stack_size=1, n_step=3)
    recorder = ListRecorder(replay, np.random.default_rng(1), done_probability=0)
    for _ in range(17):
        recorder.add_step()
        replay.publish()
    batch = replay.gather(sample_published_indices(replay), None)
    # The frames are 1 to 18, and the last 8 transitions start from frames 10 to 17.
    assert sorted(batch.observation["frames"].flatten().tolist()) == [10, 11, 12, 13, 14, 15]


def test_capacity_below_the_minimum_is_rejected():
    with pytest.raises(drl.UsageError, match="at least 28"):
        make_replay(capacity=27, stream_count=2, stack_size=4, n_step=3)


def test_one_million_atari_steps_take_under_7_5_gb():
    columns = {"frames": ((1, 84, 84), torch.uint8), "action_mask": ((18,), torch.bool)}
    replay = ReplayBuffer(
        columns,
        UniformSampler,
        capacity=10**6,
        stream_count=8,
        components=[ObservationSpec((1, 84, 84), "uint8", 4)],
        n_step=3,
        gamma=0.99,
        cut_traces=False,
        device=torch.device("meta"),
    )
    allocated_bytes = sum(column.nbytes for column in replay.storage.columns.values())
    assert allocated_bytes <= ReplayBuffer.estimate_bytes(columns, ((), torch.int64), 10**6) <= 7.5e9
