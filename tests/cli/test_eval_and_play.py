import json

import numpy as np
import pytest

import distrl_torch as drl
from distrl_torch.runs.directory import RunDirectory
from tests.support import SMALL_OVERRIDES, SMALL_SETTINGS, call_distrl, make_small_agent


def test_eval_uses_same_episodes_for_every_alpha(tmp_path):
    drl.train("distrl/Betting-v0", risk=drl.CVaR(0.25), run_dir=tmp_path, steps=400, **SMALL_SETTINGS)
    output = call_distrl("eval", tmp_path, "--episodes", 50, "--alpha", 0.25, 1.0)
    result = json.loads((tmp_path / "eval.json").read_text())
    assert [other["risk"] for other in result["other_risks"]] == [repr(drl.CVaR(0.25)), repr(drl.CVaR(1.0))]
    assert (
        result["other_risks"][0]["scores"]
        == result["scores"]
        == drl.load(tmp_path).evaluate(50, 1).returns.tolist()
    )
    assert (result["level"], (tmp_path / "eval.png").exists()) == (0.25, True)
    neutral = result["other_risks"][1]
    assert neutral["achieved"]["cvar"]["value"] == pytest.approx(np.mean(neutral["realised"]))
    assert "CVaR(1.0)" in output


def test_eval_caption_counts_cut_episodes(tmp_path):
    make_small_agent("CliffWalking-v1", eval={"max_steps": 5}).save(tmp_path / "agent.pt")
    output = " ".join(call_distrl("eval", tmp_path / "agent.pt", "--episodes", 3).split())
    assert "3 of them were cut at eval.max_steps" in output


def test_train_prints_predictions_and_eval_keeps_every_result(tmp_path):
    output = call_distrl("train", f"run_dir={tmp_path}", "steps=80", "eval.episodes=4", *SMALL_OVERRIDES)
    directory = RunDirectory(tmp_path)
    result = directory.read_evaluation()
    for label, name in (("mean", "mean"), ("s.d.", "std"), ("CVaR(0.1)", "cvar")):
        (line,) = [line for line in output.splitlines() if f" {label} " in line]
        assert f"{result['predicted'][name]:.4g}" in line
        assert f"{result['achieved'][name]['value']:.4g}" in line
    for episodes in (9, 3):
        call_distrl("eval", tmp_path, "--episodes", episodes)
    assert json.loads(directory.evaluation_path.read_text())["episodes"] == 9
    assert directory.read_evaluation()["episodes"] == 9
    drl.train(run_dir=tmp_path, steps=160)
    assert (directory.read_evaluation()["steps"], directory.read_evaluation()["episodes"]) == (160, 4)
    kept = [json.loads(path.read_text()) for path in tmp_path.glob("evaluations/*.json")]
    assert sorted((each["steps"], each["episodes"]) for each in kept) == [(80, 3), (80, 4), (80, 9), (160, 4)]


@pytest.mark.parametrize(
    ("env", "head"), [("CartPole-v1", "expectile"), ("ALE/Pong-v5", "mean"), ("distrl/Trading-v0", "moment")]
)
def test_play_writes_one_frame_per_step(env, head, tmp_path):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
    make_small_agent(env, head).save(tmp_path / "agent.pt")
    call_distrl("play", tmp_path / "agent.pt", "--steps", 5)
    _, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "agent.play.mp4"))
    assert len(frames) == len(set(frames)) == 5
