"""`distrl train`: a Hydra application."""

import argparse
import logging
import os
import re
import sys
from pathlib import Path

import hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from ..config.defaults import CONF_DIRECTORY, read_option
from ..errors import DistRLError, UsageError
from .common import RISK_HELP, configure_logging
from .overrides import GROUPS, list_overrides, read_arguments
from .quoting import quote_value
from .yaml_files import FileConfigSource

log = logging.getLogger(__name__)


def main() -> None:
    sys.argv[1:] = [_rewrite_override(argument) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and prints none
    _patch_hydra()
    try:
        hydra.main(config_path=str(CONF_DIRECTORY), config_name="config", version_base="1.3")(run_job)()
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = f"\n{error.__cause__}" if error.__cause__ else ""
        raise UsageError(str(error).partition("Config search path")[0].strip() + cause) from None
    finally:
        if {"-h", "--help"} & set(sys.argv):
            print(RISK_HELP)


def run_job(config: DictConfig) -> None:
    """One run, in the process that the launcher chose."""
    from ..runs import train
    from .sweeps import acquire_resources

    configure_logging()
    hydra_config = HydraConfig.get()
    overrides, is_sweep = list_overrides(hydra_config), hydra_config.mode == RunMode.MULTIRUN
    try:
        arguments = read_arguments(config, hydra_config.job.config_name, overrides)
        with acquire_resources(config.device) as assigned:
            result = train(**arguments | assigned)
    except DistRLError as error:
        if is_sweep:  # Hydra raises only the first failure, once every job has ended
            log.error("The job %s failed: %s", " ".join(overrides), error)
        raise
    for path in result if isinstance(result, list) else [result]:
        _report_result(path)


def _patch_hydra() -> None:
    # Since Python 3.14, argparse rejects the lazy help text of one of Hydra's options.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    SourcesRegistry.instance().types["file"] = FileConfigSource
    OmegaConf.register_new_resolver(
        "expanduser", lambda path: str(Path(str(path)).expanduser()), replace=True
    )


def _rewrite_override(argument: str) -> str:
    """Let any key through to our validation, which knows each component's keys and suggests a close match."""
    match = re.fullmatch(r"(\+*[\w.]+)=(.*)", "trust=true" if argument == "--trust" else argument, re.DOTALL)
    if not match or (key := match[1].lstrip("+")).startswith("hydra."):
        return argument
    if match[1] not in GROUPS:
        is_sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
        return f"{'++' if key == match[1] else ''}{match[1]}={quote_value(key, match[2], is_sweep)}"
    has_user_configs = any(re.match(r"--config-|-c[dnp]$|hydra\.searchpath", other) for other in sys.argv)
    if not has_user_configs and re.fullmatch(r"[\w,/-]+", match[2]):
        for name in match[2].split(","):
            read_option(match[1], name)
    return argument


def _report_result(path: Path) -> None:
    from ..analysis.plots import plot_run
    from ..runs.directory import RunDirectory
    from ..runs.evaluations import read_json
    from ..runs.metrics import read_metrics
    from .tables import build_estimate_table, build_evaluation_table, print_tables

    directory = RunDirectory(path)
    plot_path = directory.plot_path
    if not plot_path.exists() or plot_path.stat().st_mtime < directory.summary_path.stat().st_mtime:
        plot_run(read_metrics(directory.metrics_path)).savefig(plot_path)
    summary = directory.read_summary()
    for label, key in (("Evaluation", "eval_return_mean"), ("Training", "train_return_mean")):
        if summary[key] is not None:
            log.info("%s score: %.4g after %d steps.", label, summary[key], summary["steps"])
            break
    if evaluation := directory.read_evaluation():
        print_tables(build_evaluation_table(evaluation))
    elif estimate := read_json(directory.estimate_path):
        print_tables(build_estimate_table(estimate))
    log.info("Run: %s\nPlots: %s", path, plot_path)
