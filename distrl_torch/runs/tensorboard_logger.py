"""Copy the metrics to TensorBoard event files."""

from pathlib import Path
from typing import Any

import numpy as np


class TensorBoardLogger:
    def __init__(self, directory: Path, logged_at: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resume logs the rows after the checkpoint again, and `purge_step` hides the earlier ones.
        self.writer = SummaryWriter(str(directory / "tensorboard"), purge_step=logged_at + 1)

    def log_row(self, row: dict[str, Any], histograms: dict[str, Any]) -> None:
        for name in row.keys() - {"step"}:
            if isinstance(row[name], int | float):  # a callback may add other data
                self.writer.add_scalar(name, row[name], row["step"])
        for name, values in histograms.items():
            if len(values):
                self.writer.add_histogram(name, np.array(values), row["step"])
        self.writer.flush()

    def close(self, exit_code: int) -> None:
        self.writer.close()
