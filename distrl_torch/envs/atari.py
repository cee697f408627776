"""Atari 2600 games, through ale-py's threaded C++ environment."""

import dataclasses
import functools
import re
from dataclasses import dataclass
from typing import Any, Literal

import joblib
import numpy as np
from ale_py import roms
from ale_py.vector_env import AtariVectorEnv

from ..errors import require, require_fraction
from ..seeds import derive_seed
from ..specs import ObservationSpec, TimeStep
from .actions import ActionSpec
from .arrays import ArraySpec
from .atari_single import MAX_EPISODE_FRAMES, PreprocessedAtariEnv
from .base import HostObservation, VectorEnv, VectorEnvOptions
from .gym import GymnasiumFactory, find_game
from .spaces import EnvSpec
from .wrappers import EnvConstructor, normalize_wrappers, wrap_constructor

FRAME_SKIP = 4
MULTIPLAYER_GAMES = ("combat", "joust", "maze_craze", "warlords")
"""These ROMs ship with ale-py, but loading one terminates the process."""


def is_atari_id(name: str) -> bool:
    """Whether ale-py registers this id, or did in an earlier release."""
    legacy_id = re.fullmatch(r"([A-Za-z]+?)(NoFrameskip|Deterministic)?-v[04]", name)
    games = {game.title().replace("_", "") for game in roms.get_all_rom_ids()} if legacy_id else set()
    return name.startswith("ALE/") or bool(legacy_id and legacy_id[1] in games)


@dataclass(frozen=True)
class Atari(GymnasiumFactory):
    """84x84 grayscale frames, a frame skip of 4 and a stack of 4. Rewards are clipped; scores are raw.

    `protocol="sticky"` repeats the last action with probability 0.25 (Machado et al. 2018).
    `protocol="noop"` starts with up to 30 no-ops, and terminates the return at a lost life.
    `game` may be a Gymnasium id, which supplies `protocol` and `frameskip`. The options are ale-py's.
    """

    game: str
    protocol: Literal["sticky", "noop"] | None = None
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None
    obs_type: Literal["grayscale", "rgb", "ram"] = "grayscale"
    reward_clipping: bool = True
    frameskip: int | tuple[int, int] | None = None
    """The default is the id's, or else 4. A pair draws each skip from `range(*frameskip)`."""
    repeat_action_probability: float | None = None
    """The default is the protocol's."""
    wrappers: Any = ()

    def __post_init__(self) -> None:
        name, games = str(self.game).strip(), set(roms.get_all_rom_ids()).difference(MULTIPLAYER_GAMES)
        set_field = functools.partial(object.__setattr__, self)
        set_field("game", find_game(name, sorted(games)))
        set_field("protocol", self.protocol or ("noop" if name.endswith("-v4") else "sticky"))
        set_field("wrappers", normalize_wrappers(self.wrappers))
        if self.frameskip is None and re.search(r"(?<!NoFrameskip)-v[04]$", name):
            fixed_skip = 3 if self.game == "space_invaders" else FRAME_SKIP
            set_field("frameskip", fixed_skip if "Deterministic" in name else (2, 5))
        if self.frameskip == FRAME_SKIP:
            set_field("frameskip", None)  # one config for each protocol
        require(self.protocol in ("sticky", "noop"), f"protocol must be sticky or noop, not {self.protocol}.")
        require(
            self.obs_type in ("grayscale", "rgb", "ram"),
            f"obs_type must be grayscale, rgb or ram, not {self.obs_type}.",
        )
        require(
            (np.diff([0, *np.ravel(self.get_frameskip())]) > 0).all() and np.size(self.get_frameskip()) <= 2,
            f"frameskip must be a positive integer or an increasing pair of them, not {self.frameskip}.",
        )
        require_fraction("repeat_action_probability", self.get_repeat_probability())

    @property
    def name(self) -> str:
        return self.game

    @property
    def protocol_name(self) -> str:
        """With any option that changes the task, unlike `reward_clipping`."""
        options = [
            f"{field.name}={getattr(self, field.name)}"
            for field in dataclasses.fields(self)[2:]
            if field.name not in ("reward_clipping", "wrappers")
            and getattr(self, field.name) != field.default
        ]
        return ", ".join([str(self.protocol), *options])

    @property
    def frames_per_step(self) -> int:
        frameskip = self.get_frameskip()
        return frameskip if isinstance(frameskip, int) else (sum(frameskip) - 1) // 2

    @property
    def is_built_in(self) -> bool:
        return True

    @property
    def is_threaded(self) -> bool:
        """Whether ale-py's threaded environment supports these options."""
        is_plain = (self.mode, self.difficulty, self.obs_type, self.wrappers) == (None, None, "grayscale", ())
        return is_plain and isinstance(self.get_frameskip(), int)

    def get_frameskip(self) -> int | tuple[int, int]:
        return FRAME_SKIP if self.frameskip is None else self.frameskip

    def get_repeat_probability(self) -> float:
        default = 0.25 if self.protocol == "sticky" else 0.0
        return default if self.repeat_action_probability is None else self.repeat_action_probability

    def get_constructor(self) -> EnvConstructor:
        return wrap_constructor(functools.partial(PreprocessedAtariEnv, self), self.wrappers)

    def read_spec(self) -> EnvSpec:
        if not self.is_threaded:
            spec = super().read_spec()
            if self.obs_type == "ram" or self.wrappers:
                return dataclasses.replace(spec, clips_rewards=self.reward_clipping)
        action_count = (
            AleVectorEnv(self, VectorEnvOptions(1, seed=0)).action_count
            if self.is_threaded
            else spec.action.count
        )
        frame_shape = (3, 84, 84) if self.obs_type == "rgb" else (84, 84)
        return EnvSpec(
            ObservationSpec((1, *frame_shape)[-3:], "uint8", stack_size=4, max_value=255.0),
            (ArraySpec((), (4, *frame_shape), "uint8"),),
            ActionSpec((), "int64", (0,), (action_count,)),
            clips_rewards=self.reward_clipping,
        )

    def create_vector_env(self, options: VectorEnvOptions) -> VectorEnv:
        if options.keep_raw_observations or not self.is_threaded:
            return super().create_vector_env(
                dataclasses.replace(options, spec=options.spec or self.read_spec())
            )
        return (RenderedAleVectorEnv if options.render else AleVectorEnv)(self, options)


class AleVectorEnv(VectorEnv):
    def __init__(self, atari: Atari, options: VectorEnvOptions, **screen_options: Any) -> None:
        self.is_noop_protocol = atari.protocol == "noop"
        self.clips_rewards = options.spec.clips_rewards if options.spec else atari.reward_clipping
        core_count = joblib.cpu_count()
        default_threads = max(core_count - 2, min(core_count, 2))  # the trainer and CUDA's driver need cores
        frame_limit = atari.frames_per_step * (options.max_episode_steps or MAX_EPISODE_FRAMES)
        self.emulators = AtariVectorEnv(
            atari.game,
            options.num_envs,
            num_threads=min(options.workers or default_threads, options.num_envs),
            max_num_frames_per_episode=min(frame_limit, MAX_EPISODE_FRAMES),
            repeat_action_probability=atari.get_repeat_probability(),
            full_action_space=atari.full_action_space,
            noop_max=30 if self.is_noop_protocol else 0,
            autoreset_mode="SameStep",
            frameskip=atari.frames_per_step,
            stack_num=4,
            use_fire_reset=False,
            reward_clipping=False,  # it would discard the raw reward
            episodic_life=False,  # it would restart the whole game at a lost life
            life_loss_info=False,  # it can hide a truncation
            **screen_options,
        )
        self.action_count = len(self.emulators.ale.get_action_set())
        self.seeds = np.array([derive_seed(options.seed, index) for index in range(options.num_envs)])
        self.action_mask = np.ones((options.num_envs, self.action_count), bool)
        self.is_stepping = False

    def reset(self) -> HostObservation:
        frames, info = self.emulators.reset(seed=self.seeds)
        self.lives = info["lives"]
        return self._build_observation(frames)

    def step_async(self, actions: np.ndarray) -> None:
        # ale-py hangs on an action out of range, and on `recv` without `send`.
        require(0 <= actions.min() <= actions.max() < self.action_count, "An action is out of range.")
        self.emulators.send(actions)
        self.is_stepping = True

    def step_wait(self) -> TimeStep[np.ndarray]:
        require(self.is_stepping, "step_wait needs a call of step_async before it.")
        self.is_stepping = False
        frames, reward, terminated, truncated, info = self.emulators.recv()
        done, reward = terminated | truncated, reward.astype(float)
        final_frames = (
            np.where(done.reshape(-1, 1, 1, 1), info["final_obs"], frames) if done.any() else frames
        )
        if self.is_noop_protocol:
            terminated = terminated | ((info["lives"] < self.lives) & ~done)
        self.lives = info["lives"]
        observation, final_observation = map(self._build_observation, (frames, final_frames))
        valid, learning_reward = np.ones_like(done), np.sign(reward) if self.clips_rewards else reward
        return TimeStep(observation, final_observation, learning_reward, reward, terminated, done, valid)

    def close(self) -> None:
        if self.is_stepping:
            self.step_wait()
        del self.emulators  # its own `close` leaves the threads running

    def get_action_names(self) -> list[str]:
        return [action.name.lower() for action in self.emulators.ale.get_action_set()]

    def _build_observation(self, frames: np.ndarray) -> HostObservation:
        return {"frames": frames[:, :, None], "action_mask": self.action_mask}


class RenderedAleVectorEnv(AleVectorEnv):
    """ale-py's vector environment cannot render, so an RGB copy with the same seed gets the same actions."""

    def __init__(self, atari: Atari, options: VectorEnvOptions) -> None:
        super().__init__(atari, options)
        self.rgb_env = AleVectorEnv(atari, options, grayscale=False, img_height=210, img_width=160)

    def reset(self) -> HostObservation:
        self.screen = self.rgb_env.reset()["frames"][0, -1, 0]
        return super().reset()

    def step_async(self, actions: np.ndarray) -> None:
        super().step_async(actions)
        self.screen = self.rgb_env.emulators.step(actions)[0][0, -1]

    def render(self) -> np.ndarray:
        return self.screen.copy()

    def close(self) -> None:
        self.rgb_env.close()
        super().close()
