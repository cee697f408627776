"""Per-player transitions, against a plain list."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from gymnasium import spaces

import distrl_torch as drl
from distrl_torch.games import GameFactory
from distrl_torch.games.game import Game
from tests.support import SMALL_SETTINGS, assert_close, get_weights, make_small_agent

GAME_LOGS = []


class RandomGame(Game):
    """Any player may move next, and any move may end it. An observation is (game, move, player)."""

    observation_space, action_space = spaces.Box(0, 1e4, (3,)), spaces.Discrete(4)

    def __init__(self, player_count):
        self.player_count = player_count

    def reset(self, seed):
        self.rng, self.number, self.log = random.Random(seed), len(GAME_LOGS), []
        GAME_LOGS.append(self.log)
        self.start_turn()

    def start_turn(self):
        self.player = self.rng.randrange(self.player_count)
        self.mask = np.isin(np.arange(4), self.rng.sample(range(4), self.rng.randint(1, 4)))

    def observe(self, player):
        return np.float32([self.number, len(self.log), player]), self.mask

    def step(self, action):
        assert self.mask[action]
        rewards = np.array([self.rng.randint(-3, 3) for _ in range(self.player_count)], float)
        ending = self.rng.choices([None, "terminated", "truncated"], [6, 1, 1])[0]
        self.log.append((self.player, action, rewards, ending))
        self.start_turn()
        return rewards, ending == "terminated", ending == "truncated"


@dataclass(frozen=True)
class RandomGameFactory(GameFactory):
    player_count: int
    name = "random_game"

    def create_game(self):
        return RandomGame(self.player_count)


def list_transitions(gamma):
    """From (game, move) to the action, the reward, the discount and the next move index."""
    transitions = {}
    for number, log in enumerate(GAME_LOGS):
        for move, (player, action, _, _) in enumerate(log):
            later = [index for index in range(move + 1, len(log)) if log[index][0] == player]
            if later or log[-1][3]:
                stop = later[0] if later else len(log)
                reward = sum(rewards[player] for _, _, rewards, _ in log[move:stop])
                is_terminal = not later and log[-1][3] == "terminated"
                transitions[number, move] = (
                    [action, reward, 0, 0] if is_terminal else [action, reward, gamma, stop]
                )
    return transitions


@pytest.mark.parametrize(("seed", "player_count", "num_envs"), [(0, 2, 1), (1, 3, 4), (2, 5, 3)])
def test_replay_holds_each_players_transitions(seed, player_count, num_envs):
    GAME_LOGS.clear()
    settings = {"seed": seed, "num_envs": num_envs, "gamma": 0.5, "explore.steps": 0, "replay.capacity": 6000}
    agent = make_small_agent(RandomGameFactory(player_count), **settings).learn(360)
    replay = agent.trainer.replay
    indices = replay.storage.list_indices([1] * player_count * num_envs, replay.storage.cursor.tolist())
    indices = indices[~replay.storage.read("first", indices)]
    batch = replay.gather(indices, torch.ones(len(indices)))
    fields = (
        batch.action,
        batch.reward[:, 0],
        batch.discount[:, 0],
        batch.next_observation["frames"][:, 0, 0, 1],
    )
    keys = map(tuple, batch.observation["frames"][:, 0, :2].int().tolist())
    actual, expected = dict(zip(keys, torch.stack(fields, 1).tolist(), strict=True)), list_transitions(0.5)
    assert len(actual) == len(indices) > 300
    assert {key: actual[key] for key in expected} == expected
    assert len(actual) - len(expected) <= num_envs  # those that end at a turn that is not yet played

    finished = [log for log in GAME_LOGS if log and log[-1][3]]
    first_returns = [sum(rewards[log[0][0]] for _, _, rewards, _ in log) for log in finished]
    assert sorted(agent.state.episodes.recent_returns) == sorted(first_returns)


def test_evaluation_scores_the_first_player_or_rotates_seats_among_opponents():
    agent = make_small_agent(RandomGameFactory(3))
    GAME_LOGS.clear()
    evaluation = agent.evaluate(1)
    log = next(log for log in GAME_LOGS if log)
    assert evaluation.returns.tolist() == [sum(rewards[log[0][0]] for _, _, rewards, _ in log)]
    assert evaluation.lengths.tolist() == [sum(player == log[0][0] for player, *_ in log)]

    first_movers = []

    def play_first_allowed(observation, mask):
        first_movers.append(observation[1] == 0)
        return int(mask.argmax())

    assert len(agent.evaluate(30, opponent=play_first_allowed).returns) == 30
    assert sum(first_movers) >= 20
    with pytest.raises(drl.EnvError, match="The opponent's action .* is masked"):
        agent.evaluate(30, opponent=lambda _, mask: int(mask.argmin()))
    with pytest.raises(drl.UsageError, match="only to a turn-based game"):
        make_small_agent().evaluate(1, opponent=play_first_allowed)


@pytest.mark.parametrize(
    "settings", [{}, {"memory": "gru", "risk": "static_cvar"}], ids=["default", "gru-static_cvar"]
)
def test_resume_matches_uninterrupted_run(settings, tmp_path):
    settings = (
        SMALL_SETTINGS
        | settings
        | {"num_envs": 4, "explore.steps": 0, "eval.episodes": 0, "prediction.updates": 0}
    )
    whole = drl.train(drl.Hanabi("small"), steps=160, run_dir=tmp_path / "whole", **settings)
    drl.train(drl.Hanabi("small"), steps=100, run_dir=tmp_path / "split", **settings)
    split = drl.train(run_dir=tmp_path / "split", steps=160)
    assert_close(get_weights(drl.load(split)), get_weights(drl.load(whole)), atol=0)


class TeamGame(Game):
    """Each of two players moves once. Both get 1 if the second takes action 1."""

    observation_space, action_space, player_count = spaces.Discrete(2), spaces.Discrete(2), 2

    def reset(self, seed):
        self.player = 0

    def observe(self, player):
        return player, None

    def step(self, action):
        is_last, self.player = self.player == 1, 1
        return np.full(2, float(is_last and action == 1)), is_last, False


class TeamGameFactory(GameFactory):
    name = "team_game"

    def create_game(self):
        return TeamGame()


def test_predictions_exclude_the_other_players_exploration():
    """With it, the first player's mean would be 0.75."""
    settings = {
        "explore": {"steps": 0, "epsilon": 0.5},
        "update_every": 4,
        "prediction": {"batch_size": 32, "lr": 0.01},
    }
    agent = make_small_agent(TeamGameFactory(), drl.Quantiles(8), **settings).learn(1200)
    assert_close(agent.returns(0).mean(), [1, 1], atol=0.07)


def test_transitions_in_which_another_player_explores_have_a_low_weight():
    settings = {"num_envs": 1, "warmup_steps": 10**6}
    replay = make_small_agent(TeamGameFactory(), **settings).learn(80).trainer.replay
    first, second = (
        replay.storage.list_indices(*bounds) for bounds in (([0, 0], [80, 0]), ([0, 0], [0, 81]))
    )
    first, second = (rows[~replay.storage.read("first", rows)] for rows in (first, second))
    has_explored = replay.storage.read("action", second) != replay.storage.read("greedy_action", second)
    assert 0 < has_explored.sum() < 40
    ones = torch.ones(40, device=replay.device)
    assert_close(replay.gather(first, ones).weight, torch.where(has_explored, 0.1, 1.0))
    assert_close(replay.gather(second, ones).weight, ones)
