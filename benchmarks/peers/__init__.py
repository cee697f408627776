"""Other libraries, configured to do the same work as distrl_torch's presets.

Each module's `build_train_function(preset, task, num_envs, ...)` returns a function that trains for a given
number of additional steps.
"""

import joblib
import torch
from ale_py.vector_env import AtariVectorEnv

WARMUP_STEPS, CAPACITY, BATCH_SIZE, UPDATE_EVERY, EPSILON, MAX_NORM = 400, 20_000, 32, 4, 0.01, 10.0
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EMULATOR_THREADS = max(joblib.cpu_count() - 2, min(joblib.cpu_count(), 2))
"""distrl_torch's default. The benchmarks pass it to every library."""


def create_emulators(game, num_envs):
    """ale-py's C++ environment, which is faster than any peer's own wrappers."""
    return AtariVectorEnv(
        game,
        num_envs,
        num_threads=min(EMULATOR_THREADS, num_envs),
        repeat_action_probability=0.25,
        noop_max=0,
        use_fire_reset=False,
        autoreset_mode="SameStep",
    )
