"""Copy the metrics to Weights & Biases. Its failures never stop a run."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..checkpoint import open_atomic
from ..config.defaults import Config
from ..config.schema import Logger
from ..errors import UsageError, require
from .directory import hash_identity

log = logging.getLogger(__name__)


def require_login(logger: Logger) -> None:
    """Without a key, wandb would wait at a prompt indefinitely."""
    import wandb
    from wandb.sdk.lib.wbauth.wbnetrc import read_netrc_auth

    settings = wandb.Settings()
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    if (logger.mode or settings.mode) in ("offline", "dryrun", "disabled"):
        return
    remedy = "run `wandb login`, set WANDB_API_KEY, or add logger.mode=offline."
    try:
        key = settings.api_key or settings.identity_token_file or read_netrc_auth(host=settings.base_url)
    except wandb.errors.AuthenticationError:
        raise UsageError(f"The netrc key for {settings.base_url} is invalid: {remedy}") from None
    require(key, f"logger=wandb needs a key: {remedy}")


def _load_or_create_id(directory: Path) -> str:
    """The id lasts as long as the run directory. Earlier releases left it only in wandb's directory names."""
    path = directory / "wandb_id.txt"
    if path.exists() and (run_id := path.read_text().strip()):
        return run_id
    earlier_ids = [other.name.rpartition("-")[2] for other in sorted(directory.glob("wandb/*run-*-*"))]
    run_id = earlier_ids[-1] if earlier_ids else secrets.token_hex(8)
    with open_atomic(path) as file:
        file.write(f"{run_id}\n".encode())
    return run_id


class WandbLogger:
    def __init__(self, logger: Logger, directory: Path, config: Config) -> None:
        self.run: Any = None
        with self._suppress_errors():
            import wandb

            name = directory.resolve().name
            self.run = wandb.init(
                project=logger.project,
                entity=logger.entity,
                mode=logger.mode,
                dir=directory,
                name=name,
                id=_load_or_create_id(directory),
                group=f"{name.partition('_seed')[0]}_{hash_identity(config, ('seed',))}",
                config=config,
                resume="allow",
                reinit="create_new",
                settings=wandb.Settings(silent=True, console="off", init_timeout=30),
            )
            # wandb drops rows whose own step decreases, as it does after a resume.
            self.run.define_metric("*", step_metric="step")

    def log_row(self, row: dict[str, Any], histograms: dict[str, Any]) -> None:
        if self.run:
            with self._suppress_errors():
                import wandb

                logged = {name: wandb.Histogram(values) for name, values in histograms.items() if len(values)}
                self.run.log(row | logged)

    def close(self, exit_code: int) -> None:
        if self.run:
            with self._suppress_errors():
                self.run.finish(exit_code=exit_code)

    @contextlib.contextmanager
    def _suppress_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("wandb failed (%s). Training continues, and the local files are complete.", error)
