"""The config of a saved agent, and the changes that `load` may make to it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from ..datasets import load_dataset
from ..envs import EnvFactory, EnvSpec
from ..errors import UsageError, require
from . import resolver
from .agent_config import AgentConfig
from .components import BUILT_IN_CLASSES, COMPONENTS, UnavailableComponent, get_class_path, instantiate
from .dataset import DatasetLoader
from .defaults import Config, fill_auto_values, flatten_config, merge_configs, read_family
from .environment import build_env, read_env_defaults, read_env_spec
from .schema import MACHINE_SETTINGS, Settings, validate

FIXED_SETTINGS = re.compile(
    r"algorithm|memory\..*|actor\.(hidden|temperature)"
    r"|network\.(hidden|depth|critics|dueling|noisy|noise_scale|layer_norm|anchor_mean)"
)
"""The settings on which the weights depend."""
KEPT_SETTINGS = ("seed", "gamma", "device", "network.rescale")
ONLINE_SETTINGS = {"offline.fraction": 0.5, "warmup_steps": 0, "explore.steps": 0}


def restore_config(
    contents: Config, given: Mapping[str, Any], device: str, trust: bool, loader: DatasetLoader = load_dataset
) -> AgentConfig:
    """The config in a checkpoint's `contents`. `given` replaces components, or their arguments."""
    spec = validate(EnvSpec, contents["env_spec"])
    config = resolver.add_new_settings(contents["config"], spec)
    config = merge_configs(config, MACHINE_SETTINGS | {"device": device})
    given, components = resolver.expand_arguments(given, config), {}
    for name in COMPONENTS:
        if (value := given.get(name)) is None:
            components[name] = _restore_component(name, config[name], trust)
        elif isinstance(value, Mapping) and not value.keys() & {"_target_", "_import_"}:
            components[name] = _restore_component(name, merge_configs(config[name] or {}, value), trust)
        elif name == "env":
            components[name], env_spec = read_env_spec(build_env(value, lambda _: True))
            resolver.require_same_spaces(env_spec, spec, bool(config["dataset"]))
        elif name == "policy":
            components[name] = resolver.build_policy(instantiate(value, name), spec)
        else:
            family = read_family(get_class_path(components["env"]), spec)
            components[name] = resolver.build_component(name, value, family, lambda _: True)
    if isinstance(given.get("env"), Mapping):
        resolver.require_same_spaces(components["env"].read_spec(), spec, bool(config["dataset"]))
    heads = {config["head"].get("_target_"), get_class_path(components["head"])}
    require(
        len(heads & BUILT_IN_CLASSES.keys()) < 2,
        f"drl.load cannot change the head from {config['head'].get('_target_')}: train a new agent.",
    )
    if max_capacity := config["replay"]["max_capacity"]:  # the stored capacity was fitted to another run
        config["replay"]["capacity"] = max_capacity
    values = {key: config[key] for key in Settings.model_fields}
    settings = resolver.build_settings(values, components["risk"], components["policy"])
    dataset = resolver.resolve_dataset(given.get("dataset"), config["dataset"], loader)
    require(
        config["dataset"] or not dataset,
        "drl.load cannot add a dataset to an agent that learned without one: train a new agent.",
    )
    return AgentConfig(
        **components, spec=spec, settings=settings, preset=resolver.get_preset(config), dataset=dataset
    )


def override_settings(config: AgentConfig, overrides: Mapping[str, Any]) -> AgentConfig:
    """`config` with `overrides`, which may not change its networks."""
    stored, env = config.settings.model_dump(), config.env
    given = resolver.expand_arguments(overrides, stored)
    require("preset" not in given, "drl.load cannot apply a preset: pass the settings to change.")
    family = read_env_defaults(env, config.spec, config.settings.algorithm, config.is_offline)
    values = merge_configs(stored | {"num_envs": env.max_instances or stored["num_envs"]}, given)
    values = fill_auto_values(resolver.resolve_capacity(values, family, given, stored), family)
    settings = resolver.build_settings(values, config.risk, config.policy)
    new = dict(flatten_config(settings.model_dump()))
    changes = [
        f"{key} (stored as {value})"
        for key, value in flatten_config(stored)
        if FIXED_SETTINGS.fullmatch(key) and new.get(key) != value
    ]
    require(
        not changes,
        f"drl.load cannot change {', '.join(changes)}: the weights depend on it. Train a new agent.",
    )
    require(
        config.dataset is None or config.is_offline == (settings.offline.fraction == 1),
        "offline.fraction cannot switch a trained agent between offline and online: use agent.with_env(env).",
    )
    resolver.check_settings(settings, given, env, config.risk, config.policy)
    return dataclasses.replace(config, settings=settings)


def build_online_config(config: AgentConfig, env: Any, overrides: Mapping[str, Any]) -> AgentConfig:
    """The networks and the objective of an offline agent, with the defaults for learning in `env`."""
    require(
        config.is_offline, "with_env takes an offline agent online. Otherwise use drl.load(path, env=...)."
    )
    assert config.dataset
    stored = flatten_config(config.settings.model_dump())
    given = {key: value for key, value in stored if FIXED_SETTINGS.fullmatch(key) or key in KEPT_SETTINGS}
    given |= {name: getattr(config, name) for name in COMPONENTS} | ONLINE_SETTINGS
    online, _ = resolver.resolve_config(given | {"env": env, "dataset": config.dataset.load()}, None)
    resolver.require_same_spaces(online.spec, config.spec, has_dataset=True)
    spec = dataclasses.replace(config.spec, clips_rewards=online.spec.clips_rewards)
    return override_settings(dataclasses.replace(online, spec=spec), overrides)


def _restore_component(name: str, serialized: Any, trust: bool) -> Any:
    """A stored component is only instantiated. It is never read as an id or as a file name."""
    try:
        component = instantiate(serialized, name, lambda _: trust)
        require(
            name != "env" or isinstance(component, EnvFactory), "The stored env is not a serialized object."
        )
    except UsageError as error:
        if name not in ("env", "policy"):  # an agent can predict without these two
            raise
        return UnavailableComponent(serialized, str(error))
    return component
