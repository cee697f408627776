"""Load the runs under a directory."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config.components import COMPONENTS, add_default_arguments, instantiate
from ..config.defaults import (
    Config,
    compose_defaults,
    fill_auto_values,
    flatten_config,
    merge_configs,
    read_option,
)
from ..errors import UsageError, require
from ..risk import CVaR, Risk, StaticCVaR
from ..runs.directory import RunDirectory, get_identity
from ..runs.metrics import read_metrics


class RunRecord:
    """A scored run. `settings` define its agent; only runs with equal `conditions` are compared."""

    def __init__(self, directory: RunDirectory) -> None:
        self.config = config = _add_defaults(directory.read_config())
        self.rows, self.evaluation = read_metrics(directory.metrics_path), directory.read_evaluation()
        summary, self.episode_count = directory.read_summary(), self.evaluation.get("episodes", 0)
        self.task, self.protocol = str(summary["env"]), config["env"].get("protocol", summary["protocol"])
        self.is_stopped = bool(summary.get("stopped"))
        self.agent, self.objective = "", _read_objective(config["risk"])
        self.settings = {"label": config["label"]} | {
            key: value
            for key, value in get_identity(config).items()
            if key.split(".")[0] not in ("seed", "env", "dataset")
        }
        is_reevaluated = self.episode_count > config["eval"]["episodes"]
        score = self.evaluation["score"]["mean"]["value"] if is_reevaluated else summary["eval_return_mean"]
        self.is_evaluated = score is not None
        self.score = (
            score if self.is_evaluated else summary.get("estimated_return_mean", summary["train_return_mean"])
        )

        env = {key: value for key, value in config["env"].items() if key != "game"}
        defaults = add_default_arguments({"_target_": env.get("_target_", "")})
        options = {key: value for key, value in env.items() if value not in (defaults.get(key), {}, [])}
        self.env_options = [
            f"{key}={value}"
            for key, value in sorted(flatten_config(options))
            if key.split(".")[0] not in ("id", "protocol")
        ]
        self.is_atari = env.get("_target_") == "distrl_torch.Atari"
        name = self.task
        if "game" in config["env"]:
            name = f"{env['_target_'].rpartition('.')[2]}, {self.protocol} protocol"
        if dataset := config["dataset"]:
            name += f", {Path(dataset['path'] or 'in memory').name} ({dataset['fingerprint'][:8]})"
        self.title = ", ".join([name, *(option.removeprefix("kwargs.") for option in self.env_options)])
        scoring = "evaluation at epsilon {epsilon}, with eval.max_steps={max_steps}".format_map(
            config["eval"]
        )
        self.scoring = scoring if self.is_evaluated else "the last 100 training episodes"
        if "estimated_return_mean" in summary:
            self.scoring = f"an off-policy estimate on the training data, at gamma {config['gamma']}"
        self.conditions = self.title, self.scoring, json.dumps([env.get("_target_"), options], sort_keys=True)

    @property
    def is_baseline(self) -> bool:
        """Whether the run follows a given policy."""
        return self.config["policy"] is not None


def group_by[T, Key: Hashable](items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def load_runs(root: Path) -> tuple[list[RunRecord], list[list[str]]]:
    """Load the finished runs, each once, and list the name, state and reason of each excluded run."""
    finished, excluded = {}, []
    for path in sorted(root.rglob("config.yaml")):
        directory, name = RunDirectory(path.parent), str(path.parent.relative_to(root))
        if not directory.metrics_path.exists():
            continue  # not a run directory
        try:
            if (status := directory.read_status()) not in ("finished", "stopped"):
                excluded.append([name, status, _describe_status(directory, status)])
            elif (record := RunRecord(directory)).score is None:
                excluded.append([name, "no score", "it has no evaluation, estimate or finished episode"])
            else:
                finished[name] = record
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            excluded.append([name, "unreadable", f"{type(error).__name__}: {error}"])
    require(finished or excluded, f"There are no runs under {root}.")
    records = []
    for names in group_by(finished, lambda name: _get_run_key(finished[name])).values():
        kept = max(names, key=lambda name: finished[name].episode_count)
        records.append(finished[kept])
        excluded += [
            [name, "duplicate", f"the settings and seed of {kept}"] for name in names if name != kept
        ]
    return records, sorted(excluded)


def _get_run_key(record: RunRecord) -> str:
    return json.dumps(
        [record.conditions, record.task, record.settings, record.config["seed"]], sort_keys=True
    )


def _describe_status(directory: RunDirectory, status: str) -> str:
    if status == "failed":
        return directory.error_path.read_text("utf-8").partition("\n")[0]
    rows = read_metrics(directory.metrics_path)
    return f"step {rows[-1]['step'] if rows else 0:,} of {directory.read_config()['steps']:,}"


def _add_defaults(config: Config) -> Config:
    """Add the settings that were introduced after `config` was written, so that they split no group."""
    components = {name: add_default_arguments(config[name]) for name in COMPONENTS}
    # A run that lacks the settings of continuous actions has discrete ones.
    defaults = fill_auto_values(compose_defaults("none"), read_option("family", "discrete"))
    return merge_configs(defaults, config) | components


def _read_objective(config: Any) -> Risk | None:
    """The run's risk measure, or None if it is the user's own code, which a report never imports."""
    with suppress(UsageError):
        risk = instantiate(config, "risk", lambda _: False)
        return CVaR(risk.alpha) if isinstance(risk, StaticCVaR) else risk
    return None
