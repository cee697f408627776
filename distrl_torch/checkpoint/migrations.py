"""Convert checkpoints of format 1 to format 2."""

import math
import os
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..config.defaults import merge_configs
from ..errors import require
from .io import STATE_PATH, read_file, write_file
from .shards import get_shard_name, split_into_shards

Contents = dict[str, Any]

FORMAT_1_BEHAVIOR = {
    "target": {"bonus_network": "target"},
    "optimizer": {"decay_steps": None, "average": 0.0},
    "replay": {"priority_source": "loss", "final_correction": 1.0},
    "network": {"noise_scale": 0.5, "anchor_mean": False},
}
"""The values of later settings under which a format 1 agent keeps its networks and its schedule."""
RENAMED_TENSORS = {
    r"^inputs\.farthest": "inputs.max_deviation",
    r"^inputs\.gain": "inputs.inverse_std",
    r"^inputs\.refits": "inputs.update_count",
    r"^inputs\.": "preprocessor.",
    r"^layers\.": "head.",
    r"^reader\.": "readout.",
    r"^units\.": "normalizer.",
    r"^(stock|stock_input)\.": "embedding.",
    r"^rate$": "learning_rate",
    r"^mean_": "exp_avg_",
    r"^square_": "exp_avg_sq_",
    r"^steps_": "step_",
}
RENAMED_KEYS = {
    "clock": {
        "copies": "target_updates",
        "owed": "pending_steps",
        "refitted_at": "updates_at_refit",
        "reported_at": "updates_at_log",
    },
    "scales": {"rewards": "reward_ranges", "returns": "return_range", "frame": "bounds", "stale": "is_stale"},
    "tally": {
        "running": "running_returns",
        "episodes": "episode_count",
        "recent": "recent_returns",
        "pending": "unlogged_returns",
    },
    "interface": {"layout": "observation", "fields": "arrays", "clipped": "clips_rewards"},
    "layout": {
        "frame": "frame_shape",
        "stack": "stack_size",
        "peak": "max_value",
        "categories": "category_counts",
    },
}


def read_agent(path: str | os.PathLike[str]) -> Contents:
    """The contents of a saved agent or of a run directory, in the current format. No file is changed."""
    path = Path(path).expanduser()
    contents = read_file(path / STATE_PATH if path.is_dir() else path)
    require("config" in contents, f"{path} holds no agent: give the run directory.")
    return _convert_agent(contents) if contents["format"] == 1 else contents


def migrate_config(config: Contents) -> Contents:
    """Format 1 did not record the preset, but each preset sets `label` to its own name."""
    config = merge_configs(FORMAT_1_BEHAVIOR, config)
    if config["policy"] and config["policy"].get("_target_") == "distrl_torch.Table":
        config = config | {"policy": config["policy"] | {"_target_": "distrl_torch.PolicyTable"}}
    return config | {"preset": config.get("label")}


def migrate_run(run_directory: Path) -> Contents:
    """The contents of a run's checkpoint, which is first rewritten if it has format 1."""
    path = run_directory / STATE_PATH
    old = read_file(path)
    if old["format"] != 1:
        return old
    contents: Contents = _convert_agent(old) | {"run": old["run"], "shards": []}
    if "loop" in old:
        _convert_replay(old, contents, path.parent)
    write_file(path, contents)
    return contents


def _rename_keys(mapping: Contents, name: str) -> Contents:
    return {RENAMED_KEYS[name].get(key, key): value for key, value in mapping[name].items()}


def _select_tensors(learner: Contents, prefix: str) -> Contents:
    tensors = {}
    for old_key in [key for key in learner if key.startswith(prefix) and key != f"{prefix}stock.start"]:
        key = old_key.removeprefix(prefix)
        for pattern, replacement in RENAMED_TENSORS.items():
            key = re.sub(pattern, replacement, key)
        tensors[key] = learner[old_key]
    return tensors


def _convert_agent(old: Contents) -> Contents:
    core, learner, num_envs = old["core"], old["core"]["learner"], old["config"]["num_envs"]
    memory = {}
    if "online.stock.start" in learner:
        memory = {"bounds": learner["online.stock.bounds"], "initial_stock": learner["online.stock.start"]}
        memory["_extra_state"] = core["starts"]["recent"]
    no_episodes = {"tally": {"running": [0.0] * num_envs, "episodes": 0, "recent": [], "pending": []}}
    truncated_episodes = num_envs * old.get("loop", {}).get("restarted", False)
    state = {
        "critic": _select_tensors(learner, "online."),
        "target_critic": _select_tensors(learner, "target."),
        "optimizer": _select_tensors(learner, "optimiser."),
        "memory": memory,
        "loss_sum": learner["loss_sum"],
        "rng": core["isolation"],
        "episodes": _rename_keys(no_episodes | old, "tally"),
        "counters": _rename_keys(core, "clock")
        | {
            "actor_is_stale": True,
            "updates_at_prediction": core["clock"]["updates"],
            "truncated_episodes": truncated_episodes,
        },
        "return_range": _rename_keys(core, "scales"),
    }
    spec = _rename_keys(old, "interface") | {"observation": _rename_keys(old["interface"], "layout")}
    del spec["observation"]["actions"]
    return {"config": migrate_config(old["config"]), "env_spec": spec, "state": state}


def _read_ring(old: Contents, directory: Path, name: str, size: int) -> Tensor:
    ring = torch.empty(0)
    for start, stop in old["blocks"][name]:
        rows = read_file(directory / f"{name}-{int(start)}-{int(stop)}.pt")["rows"]
        ring = ring if len(ring) else rows.new_empty(size, *rows.shape[1:])
        ring[torch.arange(start, stop) % size] = rows
    return ring


def _convert_replay(old: Contents, contents: Contents, directory: Path) -> None:
    """Format 1 has a ring of frames, and a ring of steps in time order that holds indices of those frames."""
    config, loop, state = old["config"], old["loop"], contents["state"]
    replay, num_envs, capacity = loop["replay"], config["num_envs"], config["replay"]["capacity"]
    step_count = old["blocks"]["links"][-1][1] if old["blocks"]["links"] else 0
    if not step_count:
        return
    size, stack_size = capacity // num_envs * num_envs, old["interface"]["layout"]["stack"]
    frames, masks = (_read_ring(old, directory, name, capacity) for name in ("frames", "masks"))
    links, payoffs = (_read_ring(old, directory, name, size) for name in ("links", "payoffs"))

    streams, starts = [], []  # each row is (index of the frame, old step or -1, whether it is `first`)
    for stream in range(num_envs):
        steps = torch.arange(replay["open"][0] + stream, step_count, num_envs)
        current = [*replay["slots"][stream], 0, 0, -replay["fresh"][stream]]
        rows: list[tuple[int, int, bool]] = []
        for step, link in zip([*steps.tolist(), -1], [*links[steps % size].tolist(), current], strict=True):
            if not rows or link[-1] == -1:  # the oldest step, or an episode's first, needs its frame stack
                stack = [index for index in link[:stack_size] if index != capacity]
                starts += [] if rows else [len(stack)]
                rows += [(index, -1, offset == 0) for offset, index in enumerate(stack)]
            rows += [(link[stack_size], step, False)] * (step >= 0)
        streams.append(torch.tensor(rows))

    cursor = torch.tensor([len(rows) for rows in streams])
    length = capacity // num_envs + stack_size + 2
    start = torch.tensor(starts).maximum(cursor - capacity // num_envs)
    stop = start.maximum(cursor - (config["n_step"] - 1))
    oldest = (cursor - length).clamp_min(0).tolist()
    contents["shards"] = list(split_into_shards(oldest, cursor.tolist(), frames[0].nbytes, capacity))
    for shard in contents["shards"]:
        frame, step, first = torch.cat([rows[a:b] for rows, a, b in zip(streams, *shard, strict=True)]).T
        columns = {"frames": frames[frame], "action_mask": masks[frame], "first": first.bool()}
        step = step.where(step >= 0, step_count - 1) % size  # any values serve in a row that is no transition
        columns |= {
            "action": links[step, -2],
            "reward": payoffs[step, 0],
            "terminated": payoffs[step, 1] == 0,
        }
        if config["policy"]:  # its action was stored as a one-hot mask
            columns["policy_action"] = masks[frame].byte().argmax(1)
        write_file(directory / get_shard_name(shard), {"columns": columns})

    sampler, old_sampler = {"start": start, "stop": stop}, replay["sampler"]
    if "masses" in old_sampler:
        block_size = math.isqrt(num_envs * length - 1) + 1
        priorities = torch.zeros(block_size, block_size)
        for stream, stream_rows in enumerate(streams):
            positions = torch.arange(int(start[stream]), int(stop[stream]))
            step = stream_rows[positions, 1]
            values = old_sampler["masses"].flatten()[step % size]
            values = values.where(step < replay["open"][1], old_sampler["highest"])
            priorities.view(-1)[stream * length + positions % length] = values * (step >= 0)
        sampler |= {"priorities": priorities, "block_sums": priorities.sum(-1)}
        sampler |= {"max_priority": old_sampler["highest"], "correction": old_sampler["correction"]}
    state["replay"] = {"cursor": cursor, "step_count": step_count, "sampler": sampler}
    state["actor"] = {
        f"{name}.{key}": value for name in ("critic", "memory") for key, value in state[name].items()
    }
    snapshot = [
        {"episode_index": env["episode"], "actions": env["actions"]} for env in loop["snapshot"] or []
    ]
    # Format 1 had not chosen the next actions, so each stream takes its first unmasked one.
    action = masks[torch.tensor(replay["slots"])[:, -1]].byte().argmax(1)
    decision = {"action": action, "greedy_action": torch.full_like(action, -1)}
    if state["memory"]:
        decision |= {
            "stock": loop["actor"]["stock"],
            "is_exploratory": torch.zeros(num_envs, dtype=torch.bool),
        }
    state["collector"] = {
        "decision": decision,
        "seed_step": loop["launched_at"],
        "env_snapshot": snapshot or None,
    }
