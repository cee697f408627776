"""From Hydra's composed config to the arguments of `drl.train`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from ..config.defaults import Config, compose_defaults, list_options, matches_option
from ..errors import UsageError

GROUPS = ("env", "head", "risk", "encoder", "logger", "memory", "preset")


def read_arguments(config: DictConfig, config_name: str | None, overrides: Sequence[str]) -> Config:
    """Every key for a new run. For an existing `run_dir`, only the keys that the command gives."""
    from ..runs.job import read_stored_config

    pairs = (override.partition("=")[::2] for override in overrides)
    options = {group: name for group, name in pairs if group in GROUPS and name in list_options(group)}
    arguments = {"preset": options.pop("preset", None)}
    stored = read_stored_config(config.get("run_dir")) if config_name == "config" else None
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=stored is None)
    except MissingMandatoryValue as error:
        raise UsageError(f"{error.full_key} needs a value: add {error.full_key}=...") from None
    if stored is None:
        is_env_given = any(re.match(r"\+*env[=.]", override) for override in overrides)
        if values.get("dataset") and not is_env_given and values["env"] == compose_defaults("none")["env"]:
            del values["env"]
        return values | arguments
    # Over a config without defaults, Hydra composes just what the overrides and the user's files set.
    excluded = ("~", f"preset={arguments['preset']}", *(f"{group}=" for group in options))
    given: Any = OmegaConf.to_container(
        hydra.compose("empty", [o for o in overrides if not o.startswith(excluded)])
    )
    for group, name in options.items():
        is_stored = matches_option(stored.get(group), group, name)
        given[group] = given.get(group, {}) if is_stored else values[group]
    return _select_keys(values, given) | arguments


def list_overrides(hydra_config: Any) -> list[str]:
    """As typed. Iterating over Hydra's own list would resolve each `${...}` too early."""
    overrides: Any = OmegaConf.to_container(hydra_config.overrides.task, resolve=False)
    return overrides


def _select_keys(values: Any, keys: Any) -> Any:
    if not (isinstance(keys, Mapping) and isinstance(values, Mapping)):
        return values
    return {key: _select_keys(values[key], keys[key]) for key in keys if key in values}
