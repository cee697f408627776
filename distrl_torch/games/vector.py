"""Games that each make one move in a step, as streams of per-player transitions (Bard et al. 2020)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..envs import VectorEnv, VectorEnvOptions
from ..envs.autoreset import ObservationRow, convert_env_errors, encode_row
from ..envs.base import HostObservation
from ..envs.checks import read_reward
from ..envs.vector import stack_observations
from ..errors import EnvError, require
from ..seeds import derive_seed
from ..specs import TimeStep
from .game import Game

Opponent = Callable[[Any, np.ndarray], Any]
"""An observation and its action mask to an action, like `Agent.act`."""
MAX_SKIPPED_GAMES = 1000


class StreamStep(NamedTuple):
    """What one move means for one stream."""

    observation: ObservationRow
    final_observation: ObservationRow
    reward: float = 0.0
    terminated: bool = False
    done: bool = False
    valid: bool = False


class SeatedGame:
    """Plays episodes `index`, `index + num_envs`, and so on, of one game.

    A player's transition runs from its turn to its own next turn, or to the end of the game, with the sum of
    its rewards in between. Stream 0 is the first player to move, and the others follow by number. With an
    `opponent`, stream 0 is the only seat that it does not play, and that seat changes with each episode.
    """

    def __init__(self, game: Game, options: VectorEnvOptions, index: int, opponent: Opponent | None) -> None:
        assert options.spec
        self.game, self.options, self.spec, self.opponent = game, options, options.spec, opponent
        self.episode_index, self.move_count = index, 0
        self.blank: ObservationRow = {
            spec.name: np.zeros((1, *spec.frame_shape), spec.dtype) for spec in self.spec.components
        } | {"action_mask": self.spec.action.encode_mask(None)}

    @property
    def stream(self) -> int:
        """That of the player to move."""
        return (self.game.player - self.first_player) % self.game.player_count

    def reset(self) -> ObservationRow:
        """Start an episode, and return the observation of stream 0."""
        game = self.game
        for attempt in range(MAX_SKIPPED_GAMES):  # an opponent may end a game before the agent's first turn
            game.reset(derive_seed(self.options.seed, self.episode_index, attempt))
            self.first_player = (game.player + self.episode_index * bool(self.opponent)) % game.player_count
            self.rewards, self.move_count = np.zeros(game.player_count), 0
            if not any(self._play_opponents()):
                self.actions: list[Any] = []
                self.observations = {0: self._observe(0, is_done=False)}
                """The last one of each stream that has had a turn."""
                return self.observations[0]
        raise EnvError(f"{MAX_SKIPPED_GAMES} games in a row ended before the agent's first turn.")

    def step(self, action: Any) -> dict[int, StreamStep]:
        """The steps of the streams that the move affects."""
        self.actions.append(action)
        terminated, truncated = self._move(self.spec.action.decode_action(action))
        if not (terminated or truncated):
            terminated, truncated = self._play_opponents()
        if not (terminated or truncated):
            stream, is_first = self.stream, self.stream not in self.observations
            row = self.observations[stream] = self._observe(stream, is_done=False)
            reward, self.rewards[self.game.player] = self.rewards[self.game.player], 0
            return {
                stream: StreamStep(row, row, 0.0 if is_first else reward, done=is_first, valid=not is_first)
            }
        steps = {}
        for stream in self.observations:
            final = self.blank if terminated else self._observe(stream, is_done=True)
            reward = self.rewards[(self.first_player + stream) % self.game.player_count]
            steps[stream] = StreamStep(final, final, reward, terminated, valid=True)
        self.episode_index += self.options.num_envs
        return steps | {0: steps[0]._replace(observation=self.reset(), done=True)}

    def _move(self, action: Any) -> tuple[bool, bool]:
        rewards, terminated, truncated = self.game.step(action)
        read_reward(float(np.abs(rewards).sum()))
        self.rewards += rewards
        self.move_count += 1
        return terminated, truncated or self.move_count == self.options.max_episode_steps

    def _play_opponents(self) -> tuple[bool, bool]:
        while self.opponent and self.stream:
            observation, mask = self.game.observe(self.game.player)
            mask = self.spec.action.encode_mask(mask)
            action = self.opponent(observation, mask)
            index = self.spec.action.encode_actions(action, 1)[0]
            require(self.spec.action.is_allowed(index, mask), f"The opponent's action {action} is masked.")
            if any(ending := self._move(self.spec.action.decode_action(index.tolist()))):
                return ending
        return False, False

    def _observe(self, stream: int, is_done: bool) -> ObservationRow:
        raw, mask = self.game.observe((self.first_player + stream) % self.game.player_count)
        # A mask is valid only at its player's turn.
        return encode_row(self.spec, self.options, raw, None if is_done else mask, is_done)


class GameVectorEnv(VectorEnv):
    """Stream `p` of game `e` is row `p * E + e`. `is_acting` marks the rows whose action is used next."""

    def __init__(
        self, create_game: Callable[[], Game], options: VectorEnvOptions, opponent: Opponent | None = None
    ) -> None:
        with convert_env_errors():
            self.games = [
                SeatedGame(create_game(), options, index, opponent) for index in range(options.num_envs)
            ]
        self.row_count = options.num_envs * self.games[0].game.player_count

    @convert_env_errors()
    def reset(self) -> HostObservation:
        rows = [game.reset() for game in self.games]
        self.observation = stack_observations(rows + [self.games[0].blank] * (self.row_count - len(rows)))
        return self._mark_acting_rows()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions[self.acting_rows].tolist()

    @convert_env_errors()
    def step_wait(self) -> TimeStep[np.ndarray]:
        rows, steps = [], []
        for index, (game, action) in enumerate(zip(self.games, self.actions, strict=True)):
            for stream, step in game.step(action).items():
                rows.append(stream * len(self.games) + index)
                steps.append(step)
        observations, finals, *fields = zip(*steps, strict=True)
        final = self._replace_rows(rows, finals)
        is_same = all(step.observation is step.final_observation for step in steps)
        self.observation = final if is_same else self._replace_rows(rows, observations)
        reward, flags = np.zeros(self.row_count), np.zeros((3, self.row_count), bool)
        reward[rows], flags[:, rows] = fields[0], fields[1:]
        observation = self._mark_acting_rows()
        return TimeStep(observation, final | {"is_acting": observation["is_acting"]}, reward, reward, *flags)

    def get_snapshot(self) -> Any:
        return [{"episode_index": game.episode_index, "actions": list(game.actions)} for game in self.games]

    @convert_env_errors()
    def restore_snapshot(self, snapshot: Any) -> HostObservation | None:
        """Repeat each episode's moves. None if one is masked or ends the episode."""
        for game, episode in zip(self.games, snapshot, strict=True):
            game.episode_index = episode["episode_index"]
        self.reset()
        for index, (game, episode) in enumerate(zip(self.games, snapshot, strict=True)):
            for action in episode["actions"]:
                if not game.spec.action.is_allowed(action, game.observations[game.stream]["action_mask"]):
                    return None
                game.step(action)
                if game.episode_index != episode["episode_index"]:
                    return None
            rows = [stream * len(self.games) + index for stream in game.observations]
            self.observation = self._replace_rows(rows, list(game.observations.values()))
        return self._mark_acting_rows()

    def close(self) -> None:
        for game in self.games:
            game.game.close()

    def _replace_rows(self, rows: list[int], observations: Any) -> HostObservation:
        replaced = {name: array.copy() for name, array in self.observation.items()}
        for name, array in stack_observations(observations).items():
            replaced[name][rows] = array
        return replaced

    def _mark_acting_rows(self) -> HostObservation:
        self.acting_rows = [game.stream * len(self.games) + index for index, game in enumerate(self.games)]
        is_acting = np.zeros(self.row_count, bool)
        is_acting[self.acting_rows] = True
        return self.observation | {"is_acting": is_acting}
