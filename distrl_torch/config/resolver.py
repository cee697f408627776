"""Resolve settings. Given keys override a stored run's, then the preset's, then the family's defaults."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from ..datasets import Dataset, load_dataset
from ..envs import EnvFactory, EnvSpec, NoEnv
from ..envs.logged import read_dataset_spec
from ..errors import require
from ..policies import PolicyFunction, PolicyTable
from ..risk import Mean, StaticCVaR
from .agent_config import AgentConfig
from .components import (
    COMPONENTS,
    TrustPredicate,
    add_default_arguments,
    instantiate,
    serialize,
)
from .dataset import DatasetLoader, DatasetReference
from .defaults import (
    Config,
    compose_defaults,
    fill_auto_values,
    flatten_config,
    list_options,
    matches_option,
    merge_configs,
    nest_dotted_keys,
    read_family,
    read_option,
)
from .environment import build_env, read_env_defaults, read_env_spec
from .schema import RunSettings, Settings, validate

log = logging.getLogger(__name__)


def resolve_config(
    given: Mapping[str, Any],
    preset: str | None,
    stored: Config | None = None,
    trust: bool = False,
    loader: DatasetLoader = load_dataset,
) -> tuple[AgentConfig, RunSettings]:
    """`stored` is the config of a run to continue. Code that only it names is imported only with `trust`."""
    stored = stored or {}
    if preset not in (None, get_preset(stored)):  # its values must reach the comparison with the stored run
        stored = {key: stored[key] for key in stored.keys() & {"env", "dataset", "risk", "policy", "seed"}}
    given = expand_arguments(given, stored)
    dataset = resolve_dataset(given.pop("dataset", None), stored.get("dataset"), loader)
    if dataset and "env" not in given | stored:
        given["env"] = NoEnv()
    preset = preset or get_preset(stored)
    config = compose_defaults(preset)
    components = {name: _merge_component(name, given, stored, config.pop(name, None)) for name in COMPONENTS}
    for layer in (stored, given):
        if isinstance(layer.get("memory"), Mapping) and "name" in layer["memory"]:
            config["memory"] = read_option("memory", str(layer["memory"]["name"]))
        config = merge_configs(
            config, {key: layer[key] for key in layer if key not in (*COMPONENTS, "preset")}
        )
    given_text = repr(serialize([given.get(name) for name in COMPONENTS])) if stored else ""

    def is_trusted(path: str) -> bool:
        return trust or not stored or repr(path) in given_text

    env = build_env(components["env"], is_trusted)
    del config["dataset"], config["num_seeds"]
    env, spec = (
        (env, read_dataset_spec(dataset.load())) if dataset and isinstance(env, NoEnv) else read_env_spec(env)
    )
    is_offline = bool(dataset) and dict(flatten_config(config)).get("offline.fraction") == 1
    family = read_env_defaults(env, spec, config["algorithm"], is_offline)
    if dataset or dict(flatten_config(config)).get("memory.name") == "gru":
        family["replay"]["priority"] = 0.0
    if isinstance(env, NoEnv):
        family["eval"]["every"] = 0
    family["num_envs"] = env.max_instances or family["num_envs"]
    head, risk, encoder = (
        build_component(name, components[name], family, is_trusted) for name in COMPONENTS[1:4]
    )
    if family["cut_traces"] == "exploration" and (risk != Mean() or dataset):
        family["cut_traces"] = True
    if risk != Mean() or dict(flatten_config(config)).get("actor.temperature") == 0:
        family["target"]["entropy"] = False  # a risk measure must see only rewards
    config = fill_auto_values(resolve_capacity(config, family, given, stored), family)
    run_settings = validate(RunSettings, {key: config.pop(key) for key in RunSettings.model_fields})
    policy = build_policy(instantiate(components["policy"], "policy", is_trusted), spec)
    settings = build_settings(config, risk, policy)
    check_settings(settings, given, env, risk, policy)
    return AgentConfig(env, head, risk, encoder, policy, spec, settings, preset, dataset), run_settings


def resolve_dataset(given: Any, stored: Config | None, loader: DatasetLoader) -> DatasetReference | None:
    """A given path keeps the stored `columns`."""
    if given is None:
        return DatasetReference.from_value(stored, loader) if stored else None
    if stored and isinstance(given, Mapping):
        given = {"path": stored["path"], "columns": stored["columns"], **given}
    return DatasetReference.from_value(given, loader)


def check_settings(settings: Settings, given: Config, env: EnvFactory, risk: Any, policy: Any) -> None:
    """Reject a `num_envs` that `env` lacks, and warn of each `given` value that was overridden."""
    require(
        settings.num_envs <= (env.max_instances or settings.num_envs),
        f"num_envs={settings.num_envs}, but `env` has only {env.max_instances} instance(s). "
        f"Set num_envs={env.max_instances}, or pass a function that makes a new environment at each call.",
    )
    for key, value in flatten_config(get_implied_settings(settings, risk, policy)):
        if dict(flatten_config(given)).get(key, "auto") not in (value, "auto"):
            log.warning(
                "Using %s=%s, which this agent's risk measure, policy or target requires.", key, value
            )


def require_same_spaces(spec: EnvSpec, stored: EnvSpec, has_dataset: bool = False) -> None:
    is_compatible = spec.matches(stored) or (has_dataset and spec.contains(stored))
    require(is_compatible, "The spaces of `env` differ from those that the agent learned on.")


def get_implied_settings(settings: Settings, risk: Any, policy: Any) -> Config:
    """The settings for which this agent supports only one value."""
    if settings.target.munchausen:  # its soft target selects no next action
        return {"cut_traces": False, "target": {"double": False}}
    if settings.algorithm != "dqn" and policy is not None:  # its critic evaluates that policy
        return {"cut_traces": True, "target": {"entropy": False, "ensemble": "mixture"}}
    if settings.algorithm != "dqn":  # no recorded action equals the policy's, so a cut trace has one step
        static = {"n_step": 1, "target": {"entropy": False}} if isinstance(risk, StaticCVaR) else {}
        return {"cut_traces": False} | static
    # Transitions recorded at another stock, or off a fixed policy, are unbiased only with cut traces.
    return {"cut_traces": True} if policy is not None or isinstance(risk, StaticCVaR) else {}


def add_new_settings(stored: Config, spec: EnvSpec) -> Config:
    """A `stored` config, with the defaults of any settings that were introduced after it was written."""
    env_class = stored["env"].get("_target_") if isinstance(stored["env"], dict) else None
    defaults = {
        key: value for key, value in compose_defaults(get_preset(stored)).items() if key not in COMPONENTS
    }
    defaults = fill_auto_values(defaults, read_family(str(env_class), spec, stored.get("algorithm")))
    return merge_configs(defaults, stored) | {
        name: add_default_arguments(stored[name]) for name in COMPONENTS
    }


def build_settings(values: Config, risk: Any, policy: Any) -> Settings:
    implied = get_implied_settings(validate(Settings, values), risk, policy)
    return validate(Settings, merge_configs(values, implied))


def resolve_capacity(config: Config, family: Config, given: Config, stored: Config) -> Config:
    """An automatic capacity has a `max_capacity`, and `resources.fit_replay` may lower it from there."""
    if not isinstance(replay := config["replay"], dict):
        return config
    if replay["capacity"] == "auto":
        limit = replay["max_capacity"] or family["replay"]["capacity"]
        return merge_configs(config, {"replay": {"capacity": limit, "max_capacity": limit}})
    is_stored = replay["capacity"] == stored.get("replay", {}).get("capacity")
    if is_stored or "max_capacity" in given.get("replay", {}):
        return config
    return merge_configs(config, {"replay": {"max_capacity": None}})


def expand_arguments(arguments: Mapping[str, Any], stored: Config) -> Config:
    """Nest dotted keys and read named options. Naming the stored option again keeps its arguments."""
    given = {key: value for key, value in arguments.items() if value is not None or key not in COMPONENTS}
    if isinstance(given.get("env"), Dataset):
        given["dataset"] = given.pop("env")
    if isinstance(given.get("dataset"), str | os.PathLike):
        given["dataset.path"] = os.fspath(given.pop("dataset"))
    for group in ("head", "risk", "encoder", "logger", "memory"):
        if isinstance(name := given.get(group), str):
            given[group] = {} if matches_option(stored.get(group), group, name) else read_option(group, name)
    for group, _, field in (key.partition(".") for key in given):
        is_valid = not field or isinstance(given.get(group, {}), Mapping)
        require(is_valid, f"`{group}.{field}` cannot modify the given `{group}`: pass it to the constructor.")
    return nest_dotted_keys(given)


def get_preset(stored: Config) -> str:
    return stored["preset"] if stored.get("preset") in list_options("preset") else "none"


def _merge_component(name: str, given: Config, stored: Config, default: Any) -> Any:
    """A mapping overrides arguments of the stored or default component, unless it names another class."""
    base = stored.get(name, default)
    if name not in given:
        require(base is None or isinstance(base, dict), f"The stored {name} is not a serialized object.")
        return base
    value = given[name]
    if not (isinstance(value, Mapping) and isinstance(base, dict)):
        return value
    is_same_class = "_target_" not in value or (name in stored and value["_target_"] == base.get("_target_"))
    return merge_configs(base, value) if is_same_class else value


def build_component(name: str, value: Any, family: Config, is_trusted: TrustPredicate) -> Any:
    if isinstance(value, Mapping) and (target := family.get(name, {}).get(value.get("_target_"))):
        value = {**value, "_target_": target}  # `auto` and `paper` depend on the family
    return instantiate(value, name, is_trusted)


def build_policy(policy: Any, spec: EnvSpec) -> PolicyFunction | None:
    return policy if policy is None or callable(policy) else PolicyTable.from_array(policy, spec)
