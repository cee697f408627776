"""OpenSpiel, Hanabi and PettingZoo."""

import json

import numpy as np
import pytest
from pettingzoo.classic.rps import rps
from pettingzoo.classic.tictactoe import tictactoe

import distrl_torch as drl
from distrl_torch.games.open_spiel import OpenSpielGame
from tests.support import SMALL_OVERRIDES, call_distrl, make_small_agent


@pytest.mark.parametrize(
    "factory",
    [drl.OpenSpiel("tic_tac_toe"), drl.PettingZoo(tictactoe.env)],
    ids=["open_spiel", "pettingzoo"],
)
def test_the_end_of_a_game_rewards_both_players(factory):
    game = factory.create_game()
    game.reset(0)
    results = [game.step(action) for action in (0, 3, 1, 4, 2)]
    assert [(rewards.tolist(), terminated) for rewards, terminated, _ in results] == [([0, 0], False)] * 4 + [
        ([1, -1], True)
    ]


def test_a_pettingzoo_function_trains_saves_and_acts_within_the_mask(tmp_path):
    """An illegal move would end PettingZoo's game before the fifth move."""
    make_small_agent(tictactoe.env).learn(160).save(tmp_path / "agent.pt")
    agent, env = drl.load(tmp_path / "agent.pt", env=tictactoe.env), tictactoe.env()
    assert agent.evaluate(8, opponent=lambda _, mask: mask.argmax()).lengths.min() >= 2
    env.reset(seed=0)
    for _ in range(5):
        observation = env.last()[0]
        action = agent.act(observation)
        assert observation["action_mask"][action]
        env.step(action)


@pytest.mark.parametrize(
    ("variant", "players", "action_count"), [("full", 5, 48), ("small", 2, 11), ("very_small", 3, 16)]
)
def test_hanabi_has_the_actions_of_its_rules(variant, players, action_count):
    """Play or discard each card of a hand, or hint a color or a rank to each other player."""
    spec = drl.Hanabi(variant, players).read_spec()
    assert (spec.action.count, spec.player_count) == (action_count, players)


def test_losing_the_last_life_takes_the_score_back_to_zero():
    game, peaks = drl.Hanabi("very_small").create_game(), []
    for seed in range(30):
        game.reset(seed)
        totals, terminated = [0], False
        while not terminated:
            rewards, terminated, _ = game.step(2)  # play the first card
            totals.append(totals[-1] + rewards[1])
        assert totals[-1] == 0
        peaks.append(max(totals))
    assert max(peaks) > 0


def test_chance_moves_follow_the_seed():
    def deal(seed):
        game = OpenSpielGame("kuhn_poker", {})
        game.reset(seed)
        return game.observe(0)[0].tobytes()

    assert deal(1) == deal(1)
    assert len({deal(seed) for seed in range(20)}) == 3


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (drl.OpenSpiel("matrix_rps"), {}, "simultaneous-move game"),
        (rps.env, {}, "simultaneous-move game"),
        (rps.parallel_env, {}, "simultaneous-move game"),
        (drl.OpenSpiel("coordinated_mp"), {}, "has no observation tensor"),
        (drl.OpenSpiel("tic_tac_to"), {}, "Did you mean 'tic_tac_toe'"),
        (tictactoe.env(), {}, "pass a function that makes one"),
        (drl.Hanabi(), {"policy": lambda _: 0}, "learned by self-play"),
    ],
)
def test_unsupported_games_are_rejected(env, settings, message):
    with pytest.raises(drl.UsageError, match=message):
        make_small_agent(env, **settings)


def test_commands_run_the_hanabi_preset(tmp_path):
    overrides = [
        "env=hanabi",
        "env.variant=very_small",
        "preset=hanabi_rainbow",
        "encoder.width=8",
        *SMALL_OVERRIDES,
    ]
    call_distrl("train", *overrides, "steps=128", "eval.episodes=6", f"run_dir={tmp_path}")
    scores = json.loads((tmp_path / "eval.json").read_text())["scores"]
    assert len(scores) == 6
    assert np.isin(scores, range(6)).all()
    assert "Wrote" in call_distrl("play", tmp_path, "--steps", 3)
