"""Choose the service that receives a copy of the metrics."""

import importlib.util
from pathlib import Path
from typing import Any

from ..config.defaults import Config
from ..config.schema import Logger
from ..errors import require
from .tensorboard_logger import TensorBoardLogger
from .wandb_logger import WandbLogger, require_login


class NullLogger:
    def log_row(self, row: dict[str, Any], histograms: dict[str, Any]) -> None: ...

    def close(self, exit_code: int) -> None: ...


def require_logger(logger: Logger) -> None:
    if logger.name != "local":
        is_installed = importlib.util.find_spec(logger.name)
        require(is_installed, f"logger={logger.name} needs its package: pip install {logger.name}")
    if logger.name == "wandb":
        require_login(logger)


def create_logger(
    logger: Logger, directory: Path, config: Config, logged_at: int
) -> NullLogger | TensorBoardLogger | WandbLogger:
    """`logged_at` is the last step that the checkpoint's log covers."""
    if logger.name == "tensorboard":
        return TensorBoardLogger(directory, logged_at)
    return WandbLogger(logger, directory, config) if logger.name == "wandb" else NullLogger()
