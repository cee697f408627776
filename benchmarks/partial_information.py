"""Memory and turn-based games, at the default settings.

python benchmarks/partial_information.py cue
python benchmarks/partial_information.py scores --envs cartpole popgym:popgym-RepeatFirstEasy-v0
python benchmarks/partial_information.py tic_tac_toe
python benchmarks/partial_information.py hanabi --variants very_small --steps 200000
"""

import argparse
import functools
import random
import re
import time

import gymnasium
import numpy as np
import torch
import yaml
from control import compute_statistics
from gymnasium.wrappers import TransformObservation

import distrl_torch as drl
from distrl_torch.analysis.summary import pool_predictions

LINES = [*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, [0, 4, 8], [2, 4, 6]]
GAME_COUNT = 1000


def train_agent(env, arguments, steps, **settings):
    overrides = {key: yaml.safe_load(value) for key, value in (item.split("=") for item in arguments.set)}
    start_time = time.process_time()
    agent = drl.Agent(env, seed=arguments.seed, **settings | overrides)
    agent.learn(arguments.steps or steps, progress=False)
    print(f"{agent.steps:,} steps in {time.process_time() - start_time:.0f} s:", end=" ")
    return agent


def check_cue(arguments):
    agent = train_agent("distrl/Cue-v0", arguments, 100_000, memory="gru")
    print(f"{np.mean(agent.evaluate(GAME_COUNT).returns >= 0):.1%} of the choices are right.")
    for cue, probability in enumerate([0.75, 0.5]):
        agent.reset()
        action, prize = agent.act(cue), 2 * agent.settings.gamma**20
        exact, predicted = (
            drl.Atoms(torch.tensor([0, prize]), torch.tensor([1 - probability, probability])),
            agent.returns(cue)[action],
        )
        for name, returns in (("exact", exact), ("predicted", predicted)):
            print(
                f"cue {cue}, {name}: mean {returns.mean():.3f}, s.d. {returns.std():.3f}, "
                f"P(0) {returns.cdf(prize / 2):.3f}"
            )


def make_cartpole_without_velocities():
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return TransformObservation(gymnasium.make("CartPole-v1"), lambda observation: observation[::2], space)


def check_scores(arguments):
    for name in arguments.envs:
        for memory in arguments.memories:
            env = make_cartpole_without_velocities if name == "cartpole" else name
            agent = train_agent(env, arguments, 100_000, memory=memory)
            print(f"{name}, memory={memory}: {agent.evaluate(48, is_predicted=False)}", flush=True)


@functools.cache
def solve_board(board):
    """The value of playing each empty cell. The player to move has 1, and the other -1."""
    values = {}
    for cell in (cell for cell in range(9) if not board[cell]):
        following = tuple(-1 if index == cell else -value for index, value in enumerate(board))
        has_won = any(all(following[index] == -1 for index in line) for line in LINES)
        values[cell] = 1 if has_won else -max(solve_board(following).values(), default=0)
    return values


def play_minimax(observation, mask):
    """The planes of OpenSpiel's observation are the empty cells, the noughts and the crosses."""
    _, noughts, crosses = observation.reshape(3, 9).astype(int)
    values = solve_board(
        tuple((crosses - noughts if crosses.sum() == noughts.sum() else noughts - crosses).tolist())
    )
    return random.choice([cell for cell, value in values.items() if value == max(values.values())])


def check_tic_tac_toe(arguments):
    agent = train_agent(drl.OpenSpiel("tic_tac_toe"), arguments, 300_000)
    for name, opponent in (
        ("random", lambda _, mask: random.choice(mask.nonzero()[0])),
        ("minimax", play_minimax),
    ):
        returns = agent.evaluate(GAME_COUNT, opponent=opponent, is_predicted=False).returns
        lost, drawn, won = np.bincount(returns.astype(int) + 1, minlength=3)
        print(f"against {name}: {won} won, {drawn} drawn, {lost} lost.")


def choose_hanabi_move(state):
    """Play a card that hints have shown to be playable; else hint one; else discard; else give any hint."""
    text, moves = (
        state.observation_string(state.current_player()),
        {state.action_to_string(a): a for a in state.legal_actions()},
    )
    heights = {
        color: int(height) for color, height in re.findall(r"(\w)(\d)", re.search("Fireworks: (.*)", text)[1])
    }
    own, other = (re.findall(r"(\w\w) \|\| (\w\w)\|(\D+)(\d+)", hand) for hand in text.split("-----"))

    def is_playable(colors, ranks):
        return all(heights[color] + 1 == int(rank) for color in colors for rank in ranks)

    candidates = [
        f"(Play {index})" for index, (*_, colors, ranks) in enumerate(own) if is_playable(colors, ranks)
    ]
    for (color, rank), _, colors, ranks in other:
        if is_playable(color, rank) and not is_playable(colors, ranks):
            candidates.append(f"(Reveal player +1 {f'rank {rank}' if len(ranks) > 1 else f'color {color}'})")
    candidates += ["(Discard 0)", *(move for move in moves if "Reveal" in move), "(Play 0)"]
    return next(moves[move] for move in candidates if move in moves)


def score_rule_based_team(env):
    game, scores = env.create_game(), []
    for seed in range(GAME_COUNT):
        game.reset(seed)
        while not game.step(choose_hanabi_move(game.state))[1]:
            pass
        scores.append(game.returns[0])
    return np.mean(scores)


def check_hanabi(arguments):
    for variant in arguments.variants:
        env = drl.Hanabi(variant)
        print(f"{variant}, rule-based team: {score_rule_based_team(env):.2f}")
        for preset in arguments.presets:
            agent = train_agent(env, arguments, 1_000_000, preset=preset)
            evaluation = agent.evaluate(GAME_COUNT)
            pooled, achieved = pool_predictions(evaluation), drl.Atoms.of(evaluation.realized)
            errors = (compute_statistics(pooled) - compute_statistics(achieved)) / float(achieved.std())
            print(
                f"{variant}, preset={preset}: {evaluation.returns.mean():.2f}; errors {errors.round(2)}",
                flush=True,
            )


def main():
    checks = {
        "cue": check_cue,
        "scores": check_scores,
        "tic_tac_toe": check_tic_tac_toe,
        "hanabi": check_hanabi,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--envs", nargs="+", default=["cartpole"])
    parser.add_argument("--memories", nargs="+", default=["history", "gru"])
    parser.add_argument("--variants", nargs="+", default=["very_small", "small"])
    parser.add_argument("--presets", nargs="+", default=["none", "hanabi_rainbow"])
    parser.add_argument("--steps", type=int, help="default: the family's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    random.seed(arguments.seed)
    checks[arguments.check](arguments)


if __name__ == "__main__":
    main()
