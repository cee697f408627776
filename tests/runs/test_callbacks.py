"""Callbacks of `Agent.learn` and `train`, and the rows that they receive."""

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.report.build import build_report
from distrl_torch.runs.directory import RunDirectory
from tests.runs.helpers import read_files, read_log, read_summary, train_run
from tests.support import get_weights, make_small_agent


def stop_at_step_240(agent, metrics):
    metrics["double_step"] = torch.tensor(2 * agent.steps)
    return np.bool_(metrics["step"] < 240)


def test_learn_logs_added_keys_and_stops():
    agent = make_small_agent().learn(800, callback=stop_at_step_240, log_every=80)
    assert [(row["step"], row["double_step"]) for row in agent.history] == [(80, 160), (160, 320), (240, 480)]
    assert agent.steps == 240


def test_learn_calls_back_at_default_interval_and_last_step():
    steps = []
    make_small_agent(warmup_steps=2000).learn(1200, callback=lambda agent, _: steps.append(agent.steps) or 0)
    assert steps == [1000, 1200]


def test_learn_and_train_give_the_same_rows_and_weights(tmp_path):
    def evaluate_and_predict(agent, metrics):
        metrics["score"] = agent.evaluate(1).returns[0]
        del metrics["step"]

    agent = make_small_agent(replay={"capacity": 300}).learn(240, evaluate_and_predict, log_every=80)
    rows = read_log(train_run(tmp_path, steps=240, callback=evaluate_and_predict))
    assert all(row.items() > other.items() for row, other in zip(rows, agent.history, strict=True))
    assert {"step", "score", "loss"} < agent.history[-1].keys()
    expected = get_weights(make_small_agent(replay={"capacity": 300}).learn(240))
    assert torch.equal(get_weights(agent), expected)
    assert torch.equal(get_weights(drl.load(tmp_path)), expected)


def test_stopped_run_is_evaluated_reported_and_resumable(tmp_path):
    settings = {"steps": 320, "callback": stop_at_step_240}
    path = train_run(tmp_path / "runs/stopped", **settings)
    directory, rows, files = RunDirectory(path), read_log(path), read_files(path)
    assert [row["double_step"] for row in rows] == [160, 320, 480]
    assert (directory.read_status(), drl.load(path).steps, directory.read_evaluation()["steps"]) == (
        "stopped",
        240,
        240,
    )
    assert read_summary(path)["eval_return_mean"] == rows[-1]["eval_return_mean"]
    (section,) = build_report(tmp_path / "runs", 0.1)
    assert any("callback stopped" in note for note in section.notes)
    assert read_files(train_run(path, **settings)) == files

    train_run(path, steps=320)
    assert (directory.read_status(), read_summary(path)["steps"]) == ("finished", 320)
    uninterrupted = train_run(tmp_path / "uninterrupted", steps=320)
    assert torch.equal(get_weights(drl.load(path)), get_weights(drl.load(uninterrupted)))


def test_interrupted_extension_of_stopped_run_is_unfinished(tmp_path):
    def interrupt(agent, metrics):
        raise KeyboardInterrupt

    train_run(tmp_path, steps=160, callback=lambda *_: False)
    with pytest.raises(KeyboardInterrupt):
        train_run(tmp_path, steps=240, callback=interrupt)
    assert RunDirectory(tmp_path).read_status() == "unfinished"


def test_false_at_last_row_finishes_the_run(tmp_path):
    assert RunDirectory(train_run(tmp_path, steps=80, callback=lambda *_: False)).read_status() == "finished"


def test_invalid_callbacks_are_rejected(tmp_path):
    for callback in ([stop_at_step_240], lambda metrics: None):
        with pytest.raises(drl.UsageError, match=r"function of \(agent, metrics\)"):
            train_run(tmp_path, callback=callback)
    assert not list(tmp_path.iterdir())
    with pytest.raises(drl.UsageError, match=r"metrics\['agent'\] to a Agent"):
        make_small_agent().learn(8, lambda agent, metrics: metrics.update(agent=agent))
