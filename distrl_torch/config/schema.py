"""The type and the limits of every setting. Their defaults and meanings are in `conf/config.yaml`."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from ..errors import UsageError, format_suggestion
from .defaults import compose_defaults, flatten_config

Steps = Annotated[int, Field(ge=0, le=10**12)]
Interval = Annotated[int, Field(ge=1, le=10**12)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Directory = Annotated[Path, BeforeValidator(lambda value: str(value) if type(value) is int else value)]

STABLE_BASELINES3_NAMES = {
    "learning_rate": "optimizer.lr",
    "buffer_size": "replay.capacity",
    "learning_starts": "warmup_steps",
    "tau": "target.blend",
    "train_freq": "update_every",
    "gradient_steps": "update_every",
    "target_update_interval": "target.every",
    "exploration_fraction": "explore.steps",
    "exploration_final_eps": "explore.epsilon",
    "max_grad_norm": "optimizer.max_norm",
    "n_steps": "n_step",
    "n_envs": "num_envs",
    "n_quantiles": "head.size",
    "n_critics": "network.critics",
    "top_quantiles_to_drop_per_net": "target.truncation",
    "ent_coef": "actor.temperature",
    "target_entropy": "actor.entropy",
    "policy_delay": "actor.every",
    "action_noise": "explore.noise",
    "net_arch": "network.hidden",
    "policy_kwargs": "encoder",
    "env_kwargs": "env.kwargs",
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "eval_freq": "eval.every",
    "n_eval_episodes": "eval.episodes",
    "save_freq": "checkpoint.every",
    "log_interval": "log.every",
    "tensorboard_log": "logger",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Target(Section):
    every: Interval
    blend: Annotated[float, Field(gt=0, le=1)]
    double: bool
    munchausen: bool
    bonus_network: Literal["target", "online"]
    ensemble: Literal["mixture", "min", "truncated"]
    truncation: Annotated[float, Field(ge=0, lt=1)]
    entropy: bool


class Actor(Section):
    hidden: Annotated[int, Field(ge=1, le=16_384)]
    every: Annotated[int, Field(ge=1, le=16)]
    temperature: Annotated[float, Field(ge=0)]
    entropy: Annotated[float, Field(lt=math.log(2))]
    """A uniform action has `log(2)`, which is the maximum."""


class Offline(Section):
    fraction: Annotated[float, Field(gt=0, le=1)]
    weight: Annotated[float, Field(ge=0)]
    min_ratio: Fraction
    conservatism: Annotated[float, Field(ge=0)]
    estimate_updates: Interval | None


class NoMemory(Section):
    name: Literal["none"]


class HistoryMemory(Section):
    name: Literal["history"]
    length: Annotated[int, Field(ge=1, le=1024)]


class GRUMemory(Section):
    name: Literal["gru"]
    size: Annotated[int, Field(ge=1, le=4096)]
    length: Annotated[int, Field(ge=1, le=1024)]
    burn_in: Annotated[int, Field(ge=0, le=1024)]


class CEM(Section):
    rounds: Annotated[int, Field(ge=1, le=64)]
    samples: Annotated[int, Field(ge=2, le=4096)]
    elites: Annotated[int, Field(ge=2, le=4096)]


class Optimizer(Section):
    lr: Positive
    decay_steps: Interval | None
    final_lr_ratio: Fraction
    average: Fraction
    eps: Positive
    max_norm: Positive | None
    weight_decay: Annotated[float, Field(ge=0)]


class Explore(Section):
    epsilon: Fraction
    steps: Steps | None
    noise: Annotated[float, Field(ge=0)]


class Replay(Section):
    capacity: Interval
    max_capacity: Interval | None
    """None if `capacity` was given. Otherwise `capacity` depends on the machine, and this does not."""
    priority: Fraction
    priority_source: Literal["loss", "td_error"]
    correction: Fraction
    final_correction: Fraction
    device: Literal["auto", "cpu"]


class Network(Section):
    hidden: Annotated[int, Field(ge=1, le=16_384)]
    depth: Annotated[int, Field(ge=1, le=32)]
    critics: Annotated[int, Field(ge=1, le=64)]
    dueling: bool
    noisy: bool
    noise_scale: Positive
    layer_norm: bool
    shift: Annotated[int, Field(ge=0, le=64)]
    rescale: bool
    anchor_mean: bool
    precision: Literal["float32", "bfloat16", "fastest"]


class Prediction(Section):
    updates: Steps
    window: Annotated[float, Field(gt=0, le=1)]
    batch_size: Annotated[int, Field(ge=1, le=65_536)]
    lr: Positive


class Eval(Section):
    every: Steps
    episodes: Annotated[int, Field(ge=0, le=10**7)]
    epsilon: Fraction
    max_steps: Interval


class Settings(Section):
    """An agent's settings."""

    algorithm: Literal["dqn", "actor_critic", "cem"]
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    gamma: Fraction
    num_envs: Annotated[int, Field(ge=1, le=4096)]
    batch_size: Annotated[int, Field(ge=1, le=65_536)]
    warmup_steps: Steps
    update_every: Annotated[float, Field(ge=1 / 1024)]
    n_step: Annotated[int, Field(ge=1, le=100)]
    cut_traces: bool | Literal["exploration"]
    target: Target
    optimizer: Optimizer
    explore: Explore
    replay: Replay
    network: Network
    actor: Actor
    cem: CEM
    memory: Annotated[NoMemory | HistoryMemory | GRUMemory, Field(discriminator="name")]
    offline: Offline
    prediction: Prediction
    eval: Eval
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    capture: bool
    threads: Annotated[int, Field(ge=1, le=1024)] | None
    workers: Annotated[int, Field(ge=0, le=256)]


MACHINE_SETTINGS = {"device": "auto", "capture": True, "workers": 0, "replay": {"device": "auto"}}
"""Settings that belong to a machine, and their values when an agent is loaded on another."""


SeedCount = Annotated[Interval, Field(le=1024)]


class Log(Section):
    every: Interval


class Checkpoint(Section):
    every: Steps
    replay: bool


class Logger(Section):
    name: Literal["local", "tensorboard", "wandb"]
    project: str | None = None
    entity: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None


class RunSettings(Section):
    """What a run needs beyond its agent."""

    steps: Interval
    root: Directory
    run_dir: Directory | None
    label: str | None
    log: Log
    checkpoint: Checkpoint
    logger: Logger


def validate[T](cls: type[T], values: Any, prefix: str = "") -> T:
    """`values` as `cls`, or an error that names each invalid key as the user typed it."""
    try:
        return TypeAdapter(cls).validate_python(values)
    except ValidationError as error:
        problems = [_format_problem(problem, prefix) for problem in error.errors()]
        raise UsageError("\n".join(dict.fromkeys(problems))) from None


def _suggest_setting(key: str) -> str:
    if key.startswith("memory."):
        return "memory=history has `length`, and memory=gru has `size`, `length` and `burn_in`."
    known_keys, names = dict(flatten_config(compose_defaults("none"))), key.split(".")[::-1]
    matches = [STABLE_BASELINES3_NAMES[name] for name in names if name in STABLE_BASELINES3_NAMES][:1]
    matches = matches or [known for known in known_keys if known.rpartition(".")[2] == names[0]]
    return (
        f"Did you mean {' or '.join(map(repr, matches))}?" if matches else format_suggestion(key, known_keys)
    )


def _format_problem(problem: Any, prefix: str) -> str:
    key = ".".join(filter(None, [prefix, *map(str, problem["loc"])]))
    key = re.sub(r"^memory\.(none|history|gru)\.", "memory.", key)
    if problem["type"] == "extra_forbidden":
        key = next(flatten_config({key: problem["input"]}), (key,))[0]
        return f"There is no setting '{key}'. {_suggest_setting(key)}"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{key} needs a value."
    if key == "device":
        return f"device={problem['input']}: choose auto, cpu, cuda or cuda:N."
    return f"{key}={problem['input']!r}: {problem['msg']}."
