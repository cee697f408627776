"""`distrl play RUN`."""

from pathlib import Path

from ..agent import load
from ..analysis.video import record_episode, write_video
from ..envs.actions import ActionSpec
from ..errors import require, require_count
from .common import get_output_path, require_extra


def main(run: Path, trust: bool, steps: int, seed: int, device: str) -> None:
    require_extra("video", "imageio_ffmpeg")
    require_count("--steps", steps, 1, 10_000)
    agent = load(run, device=device, trust=trust)
    spec = agent.config.spec
    require(spec.action.count <= 64, f"A video can show 64 actions at most, not {spec.action.count}.")
    predictor = agent.predictor
    with agent.open_collector(1, seed, render=True) as collector:
        frames = record_episode(collector, predictor, steps)
        names = ["the policy's action"]
        if isinstance(spec.action, ActionSpec):
            names = collector.env.get_action_names() or [f"action {action}" for action in spec.action.table]
    write_video(frames, names, path := get_output_path(run, "play.mp4"))
    print(f"Wrote {path}: {len(frames)} steps.")
