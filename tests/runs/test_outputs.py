"""`best.pt`, the final evaluation and TensorBoard's files."""

import dataclasses

import numpy as np
import pytest

import distrl_torch as drl
from distrl_torch.runs.directory import RunDirectory
from distrl_torch.runs.evaluations import count_final_episodes
from tests.runs.helpers import read_log, train_run, train_until_killed
from tests.support import ScriptedEnv, make_image_env, make_small_agent


def test_best_checkpoint_follows_risk_measure_across_resume(tmp_path, monkeypatch):
    returns, evaluate = {80: [1, 3], 160: [5, 5], 240: [0, 100], 320: [4, 9]}, drl.Agent.evaluate

    def evaluate_with_scripted_returns(agent, *args, **kwargs):
        evaluation = evaluate(agent, *args, **kwargs)
        return dataclasses.replace(evaluation, returns=np.array(returns[agent.steps], float))

    monkeypatch.setattr(drl.Agent, "evaluate", evaluate_with_scripted_returns)
    for steps in (160, 320):
        train_run(tmp_path, risk=drl.CVaR(0.5), steps=steps, **{"eval.every": 80})
    assert [row["eval_objective"] for row in read_log(tmp_path)] == [1, 5, 0, 4]
    assert drl.load(tmp_path / "best.pt").steps == 160
    (tmp_path / "best.pt").write_text("the user's file")
    returns[400] = [50, 50]
    drl.train(run_dir=tmp_path, steps=400)
    assert (tmp_path / "best.pt").read_text() == "the user's file"


def test_tensorboard_shows_each_row_once_after_resume(tmp_path):
    module = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train_until_killed(240, tmp_path, logger="tensorboard", steps=320)
    train_run(tmp_path, logger="tensorboard", steps=320, callback=lambda _, row: row.update(phase="late"))
    events = module.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    expected = [(row["step"], row["updates"]) for row in read_log(tmp_path)]
    assert [(event.step, event.value) for event in events.Scalars("updates")] == expected
    assert events.Histograms("eval_returns")[-1].histogram_value.num == 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 25), ({"steps": 440}, 22), ({"steps": 80}, 20), ({"eval.episodes": 21}, 21)],
    ids=["level", "step_limit", "default", "given"],
)
def test_final_evaluation_has_enough_episodes_for_the_level(settings, expected, tmp_path):
    """The episodes have two steps."""
    settings = {"eval.episodes": "auto", "warmup_steps": 1000, "risk": drl.CVaR(0.4)} | settings
    result = RunDirectory(train_run(tmp_path, ScriptedEnv, **settings)).read_evaluation()
    assert result["episodes"] == expected


def test_final_evaluation_of_images_keeps_default_episodes():
    config = make_small_agent(make_image_env).config
    assert count_final_episodes(config, 10**6, 5) == 10
