import os

os.environ.update(
    WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", MPLBACKEND="Agg", SDL_VIDEODRIVER="dummy"
)

import sys

import gymnasium
import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to `tmp_path` and make it importable. Its modules are unloaded after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    env_ids = set(gymnasium.registry)
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
    for env_id in gymnasium.registry.keys() - env_ids:
        if not gymnasium.registry[env_id].namespace:
            del gymnasium.registry[env_id]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
