"""One Atari emulator with the usual preprocessing, for options that ale-py's threaded environment lacks."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from ale_py.env import AtariEnv

from ..errors import require
from .info import LIFE_LOST

FRAME_SIZE, STACK_SIZE, MAX_EPISODE_FRAMES, MAX_NOOPS = 84, 4, 108_000, 30


class PreprocessedAtariEnv(gymnasium.Env[np.ndarray, int]):
    """`atari` is an `Atari`. Gymnasium's `AtariPreprocessing` needs OpenCV, and has no RAM or random skip."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(self, atari: Any, render_mode: str | None = None) -> None:
        self.atari, self.render_mode = atari, render_mode
        self.emulator = AtariEnv(
            atari.game,
            obs_type=atari.obs_type,
            frameskip=1,
            repeat_action_probability=atari.get_repeat_probability(),
            full_action_space=atari.full_action_space,
            max_num_frames_per_episode=MAX_EPISODE_FRAMES,
        )
        ale = self.emulator.ale
        for name, values in (
            ("mode", ale.getAvailableModes()),
            ("difficulty", ale.getAvailableDifficulties()),
        ):
            value = getattr(atari, name)
            require(value in (None, *values), f"{atari.game} has no {name} {value}: choose from {values}.")
        self.emulator._game_mode, self.emulator._game_difficulty = atari.mode, atari.difficulty
        self.emulator.load_game()
        self.row_weights, self.column_weights = map(_compute_area_weights, ale.getScreenDims())
        shape = {"ram": (ale.getRAMSize(),), "rgb": (STACK_SIZE, 3, FRAME_SIZE, FRAME_SIZE)}.get(
            atari.obs_type, (STACK_SIZE, FRAME_SIZE, FRAME_SIZE)
        )
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = self.emulator.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        screen, info = self.emulator.reset(seed=seed)
        for _ in range(self.np_random.integers(1, MAX_NOOPS + 1) if self.atari.protocol == "noop" else 0):
            screen, *_, info = self.emulator.step(0)
        self.stack, self.lives = np.zeros(self.observation_space.shape or (), np.uint8), info["lives"]
        return self._observe([screen]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        frameskip, total_reward = self.atari.get_frameskip(), 0.0
        screens: list[Any] = []
        for _ in range(frameskip if isinstance(frameskip, int) else self.np_random.integers(*frameskip)):
            screen, reward, terminated, truncated, info = self.emulator.step(action)
            screens, total_reward = [*screens[-1:], screen], total_reward + reward
            if terminated or truncated:
                break
        has_lost_life, self.lives = (
            self.atari.protocol == "noop" and info["lives"] < self.lives,
            info["lives"],
        )
        return (
            self._observe(screens),
            total_reward,
            terminated,
            truncated,
            {LIFE_LOST: True} if has_lost_life else {},
        )

    def render(self) -> Any:
        return self.emulator.ale.getScreenRGB()

    def get_action_meanings(self) -> list[str]:
        return self.emulator.get_action_meanings()

    def _observe(self, screens: list[Any]) -> np.ndarray:
        if self.atari.obs_type == "ram":
            return screens[-1]
        screen = np.max(screens, 0).astype(np.float32)
        frame = self.row_weights @ (screen.transpose(2, 0, 1) if screen.ndim == 3 else screen)
        self.stack = np.concatenate(
            [self.stack[1:], [np.rint(frame @ self.column_weights.T).astype(np.uint8)]]
        )
        return self.stack


def _compute_area_weights(size: int) -> np.ndarray:
    """`[FRAME_SIZE, size]`: the fraction of each output pixel that each input pixel covers."""
    edges = np.linspace(0, size, FRAME_SIZE + 1)[:, None]
    return (np.diff((edges - np.arange(size)).clip(0, 1), axis=0) * FRAME_SIZE / size).astype(np.float32)
