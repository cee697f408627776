"""The defaults in `conf/`. Hydra composes them, for the command line and for Python alike."""

import copy
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from ..errors import format_suggestion, require
from ..specs import MIN_PIXELS_SIZE

if TYPE_CHECKING:
    from ..envs import EnvSpec

Config = dict[str, Any]

SUITES = {"distrl_torch.Atari": "atari", "distrl_torch.MinAtar": "minatar"}

_PACKAGE = Path(__file__).resolve().parents[1]
CONF_DIRECTORY = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package in a wheel, and beside it in a checkout."""


def list_options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF_DIRECTORY / group).glob("*.yaml"))


def read_option(group: str, name: str) -> Config:
    path = CONF_DIRECTORY / group / f"{name}.yaml"
    require(path.is_file(), f"There is no {group} '{name}'. {format_suggestion(name, list_options(group))}")
    return yaml.safe_load(path.read_bytes()) or {}


def matches_option(component: Any, group: str, name: str) -> bool:
    """Whether a stored `component` is this option, with any arguments. `???` is Hydra's missing value."""
    option, stored = read_option(group, name), component if isinstance(component, dict) else {}
    is_same_class = all(option.get(key) in ("???", stored.get(key)) for key in ("_target_", "id", "name"))
    return is_same_class and (option.get("size") == 1) == (stored.get("size") == 1)  # `mean` is `Moments(1)`


def compose_defaults(preset: str) -> Config:
    return copy.deepcopy(_compose_with_hydra(preset))


@functools.cache
def _compose_with_hydra(preset: str) -> Any:
    """`hydra.compose` needs Hydra's global instance, which belongs to the user's own application."""
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.types import RunMode
    from omegaconf import OmegaConf

    read_option("preset", preset)
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF_DIRECTORY)))
    config: Any = OmegaConf.to_container(
        loader.load_configuration("config", [f"preset={preset}"], RunMode.RUN)
    )
    del config["hydra"]
    return config


def read_family(env_class: str, spec: "EnvSpec", algorithm: Any = "auto", is_offline: bool = False) -> Config:
    """The values of `auto` for a kind of observation, overridden by those of the suite or the algorithm."""
    shape = spec.observation.frame_shape
    names = ["vector" if len(shape) < 3 else "pixels" if min(shape[1:]) >= MIN_PIXELS_SIZE else "grid"]
    if len(shape) == 3 and env_class in SUITES:
        names += [SUITES[env_class]]
    if spec.is_continuous:
        names += ["continuous"] + ["continuous_vector"] * (len(shape) < 3) + ["cem"] * (algorithm == "cem")
    else:
        names += ["discrete"]
    if spec.player_count > 1:
        names += ["games"] + ["hanabi"] * (env_class == "distrl_torch.Hanabi")
    if is_offline:
        names += ["offline"] + ["offline_pixels"] * ("pixels" in names)
        names += ["offline_continuous"] * spec.is_continuous
    return functools.reduce(merge_configs, [read_option("family", name) for name in names])


def fill_auto_values(config: Config, family: Config) -> Config:
    filled = dict(config)
    for key, value in family.items():
        if isinstance(config.get(key), dict):
            filled[key] = fill_auto_values(config[key], value)
        elif config.get(key) == "auto":
            filled[key] = value
    return filled


def merge_configs(base: Config, overrides: Mapping[str, Any]) -> Config:
    merged = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), dict)
        merged[key] = merge_configs(base[key], value) if is_nested else value
    return merged


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest_dotted_keys(config: Mapping[str, Any]) -> Config:
    """`{"replay.capacity": 10}` to `{"replay": {"capacity": 10}}`."""
    nested: Config = {}
    for dotted_key, value in config.items():
        for key in reversed(dotted_key.split(".")):
            value = {key: value}
        nested = merge_configs(nested, value)
    return nested
