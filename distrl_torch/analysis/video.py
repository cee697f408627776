"""Record an episode, with each action's predicted distribution beside it."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..distributions import Atoms
from ..networks import Critic
from ..sketches import Categorical
from ..training.collector import Collector

BIN_COUNT = 60
SELECTED_COLOR, OTHER_COLOR = "#d55e00", "#56849e"


class VideoFrame(NamedTuple):
    image: np.ndarray
    returns: Atoms
    action: int
    """The row of `returns` that was taken."""
    score: float


@torch.no_grad()
def record_episode(collector: Collector, critic: Critic, max_steps: int) -> list[VideoFrame]:
    """`collector` has one environment."""
    time_step, score = collector.reset(), 0.0
    frames: list[VideoFrame] = []
    while len(frames) < max_steps and not (frames and time_step.done[0]):
        observation = collector.upload_observation(time_step.observation) | collector.actor.memory_state
        stream = (
            int(time_step.observation["is_acting"].argmax()) if "is_acting" in time_step.observation else 0
        )
        action = collector.wait_for_actions()[stream]
        is_continuous = collector.action.is_floating_point()  # it then shows only the action that it takes
        returns = (
            critic.predict(observation, collector.action)[stream : stream + 1]
            if is_continuous
            else critic.predict(observation)[stream]
        )
        atoms = returns.atoms() if critic.sketch.size > 1 else Atoms.of(returns.mean().unsqueeze(-1))
        if (image := collector.env.render()) is None:  # show the observation itself
            newest = time_step.observation["frames"][stream, -1]
            image = np.atleast_2d(newest.max(0) if newest.ndim == 3 else newest)
        row = 0 if is_continuous else int(action)
        frames.append(VideoFrame(image, Atoms(atoms.values.cpu(), atoms.probs.cpu()), row, score))
        time_step = collector.step()
        score += float(time_step.raw_reward[0])
    return frames


def write_video(frames: list[VideoFrame], names: list[str], path: Path) -> None:
    import imageio_ffmpeg

    low = min(float(frame.returns.quantile(0.005).min()) for frame in frames)
    high = max(float(frame.returns.quantile(0.995).max()) for frame in frames)
    margin = 0.05 * (high - low) or 1.0
    grid = Categorical(BIN_COUNT, low - margin, high + margin)
    x = grid.support.table.numpy()

    canvas = FigureCanvasAgg(Figure(figsize=(9.6, 4.8), dpi=100))
    left = canvas.figure.add_axes((0.02, 0.06, 0.44, 0.84))
    right = canvas.figure.add_axes((0.61, 0.11, 0.37, 0.84))
    left.set_axis_off()
    image = left.imshow(frames[0].image, cmap="gray", interpolation="nearest", animated=True)
    title = left.set_title(" ", animated=True)
    right.set(xlim=grid.bounds, ylim=(-0.1, len(names)), xlabel="predicted return")
    right.set_yticks(range(len(names)), names, fontsize="small")
    right.xaxis.set_major_locator(MaxNLocator(6))
    right.spines[["top", "right", "left"]].set_visible(False)
    ridges = [right.fill(x, 0 * x, linewidth=0.8, animated=True)[0] for _ in names]
    canvas.draw()
    background = canvas.copy_from_bbox(canvas.figure.bbox)

    fps = 15 if len(frames) > 60 else 3
    writer = imageio_ffmpeg.write_frames(str(path), (960, 480), "rgba", fps=fps, quality=7)
    with contextlib.closing(writer):
        writer.send(None)
        for index, frame in enumerate(frames):
            canvas.restore_region(background)
            image.set_data(frame.image)
            image.autoscale()
            title.set_text(f"step {index}    score {frame.score:.6g}")
            for action, probs in enumerate(grid.project(frame.returns).numpy()):
                heights = action + 0.9 * np.pad(probs / probs.max(), 1)
                ridges[action].set_xy(np.column_stack([[x[0], *x, x[-1]], heights]))
                ridges[action].set_color(SELECTED_COLOR if action == frame.action else OTHER_COLOR)
            for artist in (image, title, *ridges):
                canvas.figure.draw_artist(artist)
            writer.send(bytes(canvas.buffer_rgba()))
