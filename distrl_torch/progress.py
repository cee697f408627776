"""A progress bar with the training return, the speed and the remaining time."""

import statistics
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

POLL_SECONDS = 0.2
"""The interval at which training refreshes the bar and checks for signals."""


class ProgressBar:
    """Visible only on a terminal or in a notebook."""

    def __init__(self, name: str, start: int, total: int, enabled: bool = True) -> None:
        console = Console(stderr=True)
        self.visible = enabled and (console.is_terminal or console.is_jupyter)
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:,}/{task.total:,} steps"),
            TextColumn("score {task.fields[score]}"),
            TextColumn("{task.fields[speed]:,.0f} steps/s"),
            TimeRemainingColumn(),
            console=console,
            auto_refresh=False,
            disable=not self.visible,
        )
        self.task = self.progress.add_task(name, total=total, completed=start, score="-", speed=0)

    def update(self, steps: int, episode_returns: list[float]) -> None:
        score = f"{statistics.fmean(episode_returns[-20:]):.4g}" if episode_returns else "-"
        speed = self.progress.tasks[0].speed or 0
        self.progress.update(self.task, completed=steps, score=score, speed=speed, refresh=True)

    def __enter__(self) -> Self:
        self.progress.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self.visible:
            self.progress.stop()
