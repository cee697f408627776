"""An environment's arguments, and other objects, in a stored config."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from torch import nn

import distrl_torch as drl
from distrl_torch.config.components import instantiate, serialize
from tests.support import SMALL_SETTINGS, ScriptedEnv, make_small_agent


def make_goal_env(goal=None, data=None):
    return ScriptedEnv([float(goal == (1, (2, 3)))])


def test_tuple_argument_survives_save_and_load(tmp_path):
    make_small_agent(drl.Gym(make_goal_env, {"goal": (1, (2, 3))})).save(tmp_path / "agent.pt")
    assert drl.load(tmp_path / "agent.pt", trust=True).evaluate(1).returns.tolist() == [1]


def test_arguments_keep_their_types_in_yaml():
    kwargs = {"walls": {(0, 1): [(2,)]}, "path": Path("a/b"), "grid": np.eye(2, dtype=np.int8), "size": [1]}
    stored = yaml.safe_load(yaml.safe_dump(serialize(drl.Gym("Maze-v0", kwargs)), sort_keys=False))
    assert repr(instantiate(stored, "env").kwargs) == repr(kwargs)


@pytest.mark.parametrize("kind", ["small array", "large array", "DataFrame"])
def test_other_data_in_the_same_run_directory_is_refused(kind, tmp_path):
    def train(value):
        data = np.full(3 if kind == "small array" else 20_000, np.nan)
        data[len(data) // 2] = value
        if kind == "DataFrame":
            data = pytest.importorskip("pandas").DataFrame({"price": data, "symbol": "A"})
        settings = SMALL_SETTINGS | {"steps": 8, "eval.episodes": 0, "run_dir": tmp_path}
        drl.train(drl.Gym(make_goal_env, {"data": data}), **settings)

    train(1.0)
    train(1.0)
    with pytest.raises(drl.UsageError, match="env.kwargs.data"):
        train(2.0)


def test_module_is_identified_by_its_layers_and_not_its_weights():
    first, second, wider = (serialize(nn.Sequential(nn.Linear(4, width))) for width in (8, 8, 9))
    assert first == second != wider
    with pytest.raises(drl.UsageError, match="encoder is not serializable: pass it"):
        instantiate(first, "encoder")
