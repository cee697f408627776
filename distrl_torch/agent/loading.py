"""Load a saved agent, with any settings changed."""

import functools
import os
from pathlib import Path
from typing import Any

import torch

from .. import checkpoint
from ..config.components import COMPONENTS
from ..config.restore import override_settings, restore_config
from ..errors import UsageError
from ..resources import fit_replay, read_stored_replay
from .core import Agent, reject_run_settings
from .datasets import load_dataset


def load(
    path: str | os.PathLike[str], *, device: str | torch.device = "auto", trust: bool = False, **settings: Any
) -> Agent:
    """Load an agent. It keeps its step count and schedules, and trains further after a new warm-up.

    Args:
        path: A file that `Agent.save` wrote, a run's `best.pt`, or a run directory.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust: Whether to import code that the file names, such as an environment's module.
        **settings: Arguments of `Agent` that replace the stored ones, such as `risk=CVaR(0.1)`,
            `env=other` or `optimizer={"lr": 1e-4}`. They must leave the networks' shapes unchanged.
    """
    reject_run_settings(settings)
    contents = checkpoint.read_agent(path)
    components = {
        key: settings.pop(key) for key in list(settings) if key.split(".")[0] in (*COMPONENTS, "dataset")
    }
    stored = restore_config(contents, components, str(device), trust, load_dataset)
    agent = Agent.from_config(fit_replay(override_settings(stored, settings)))
    try:
        agent.load_state_dict(_adapt_state(contents, agent))
    except RuntimeError as error:
        raise UsageError(
            f"The weights in {path} do not fit the {' and '.join(components) or 'stored settings'}. "
            "drl.load cannot change the shape of the head or the encoder, or add or remove StaticCVaR: "
            "train a new agent."
        ) from error
    if "replay" in contents["state"] and (directory := Path(path).expanduser()).is_dir():
        agent.read_stored_replay = functools.partial(read_stored_replay, stored, contents, directory)
    if agent.config.to_dict()["risk"] != contents["config"]["risk"]:
        agent.state.optimize_initial_state(agent.policy)
    return agent


def _adapt_state(contents: dict[str, Any], agent: Agent) -> dict[str, Any]:
    """The stored state, without the parts that only hold under the stored settings."""
    state, stored, settings = dict(contents["state"]), contents["config"], agent.settings
    if settings.seed != stored["seed"]:
        state["rng"] = {}
    if settings.num_envs != stored["num_envs"]:
        state["episodes"] = state["episodes"] | {"running_returns": [0.0] * settings.num_envs}
    if settings.target.every != stored["target"]["every"]:
        counters = state["counters"]
        state["counters"] = counters | {"target_updates": counters["steps"] // settings.target.every}
    if not settings.prediction.updates or settings.target.munchausen:
        state.pop("predictor", None)
    return state
