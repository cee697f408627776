"""The evaluation files of an agent. Each evaluation is kept, and `eval.json` is a copy of the largest."""

import contextlib
import hashlib
import json
import math
from pathlib import Path
from typing import Any

from ..analysis.summary import get_reporting_level
from ..checkpoint import open_atomic
from ..config.agent_config import AgentConfig
from ..config.environment import read_env_defaults

TAIL_EPISODES = 10
"""The episodes below the risk level that a run's final evaluation should have."""
MAX_STEP_FRACTION = 0.1
"""The most steps that it may take for them, as a fraction of the run's."""


def count_final_episodes(config: AgentConfig, steps: int, episode_length: float) -> int:
    """The size of the last evaluation of a run of `steps`. Only the default `eval.episodes` is raised."""
    episodes = config.settings.eval.episodes
    if (
        config.spec.observation.is_image
        or episodes != read_env_defaults(config.env, config.spec)["eval"]["episodes"]
    ):
        return episodes
    required = math.ceil(TAIL_EPISODES / get_reporting_level(config.risk))
    return max(episodes, min(required, int(MAX_STEP_FRACTION * steps / episode_length)))


def read_json(path: Path) -> dict[str, Any]:
    """The object in `path`, or `{}` if the file is missing or corrupt."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        if isinstance(contents := json.loads(path.read_bytes()), dict):
            return contents
    return {}


def write_json(path: Path, contents: Any) -> None:
    with open_atomic(path) as file:
        file.write(json.dumps(contents, indent=2).encode() + b"\n")


class EvaluationStore:
    """`path` is `eval.json`, or `NAME.eval.json` beside a saved agent."""

    def __init__(self, path: Path) -> None:
        self.path, self.directory = path, path.with_name(f"{path.stem}uations")

    def add(self, result: dict[str, Any]) -> Path:
        """Return `path` if `result` is now the largest evaluation of its step, and otherwise its own file."""
        if previous := read_json(self.path):  # earlier releases wrote only this file
            self._archive(previous)
        archived_path = self._archive(result)
        if previous.get("steps") == result["steps"] and previous.get("episodes", 0) > result["episodes"]:
            return archived_path
        write_json(self.path, result)
        return self.path

    def read_largest(self, steps: int) -> dict[str, Any]:
        """The evaluation at step `steps` with the most episodes, or `{}`."""
        results = map(read_json, [self.path, *sorted(self.directory.glob("*.json"))])
        at_step = (result for result in results if result.get("steps") == steps)
        return max(at_step, key=lambda result: result.get("episodes", 0), default={})

    def _archive(self, result: dict[str, Any]) -> Path:
        digest = hashlib.sha256(json.dumps(result).encode()).hexdigest()[:8]
        path = self.directory / f"step-{result.get('steps')}-episodes-{result.get('episodes')}-{digest}.json"
        if not path.exists():
            write_json(path, result)
        return path
