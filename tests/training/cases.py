"""Agent settings for the CUDA-graph tests: every head, risk measure and preset, but not their product."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

import distrl_torch as drl
from distrl_torch.agent.stack import AgentStack
from tests.support import (
    CONTINUOUS_PRESETS,
    HEADS,
    PRESETS,
    RISKS,
    NoiseEnv,
    make_box_env,
    make_image_env,
    make_small_agent,
)


def make_stacked_dict_env():
    camera, vector = spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.Box(-np.inf, np.inf, (2,), np.float64)
    return FrameStackObservation(NoiseEnv(spaces.Dict(camera=camera, vector=vector)), 2)


HEAD_CASES = {head: {"head": head} for head in HEADS}
RISK_CASES = {
    f"{risk}-{head}": {"head": head, "risk": risk}
    for risk, head in zip(
        [risk for risk in RISKS if risk != "mean"],
        itertools.cycle([head for head in HEADS if head != "mean"]),
    )
}
IMAGE_SETTINGS = {"env": make_image_env, "num_envs": 4, "batch_size": 4, "update_every": 8}
PRESET_CASES = {f"preset-{preset}": IMAGE_SETTINGS | {"preset": preset} for preset in PRESETS}
FEATURE_CASES = {
    "stacked_image_and_vector": IMAGE_SETTINGS | {"env": make_stacked_dict_env, "risk": "static_cvar"},
    "gru-static_cvar": {
        "memory": {"name": "gru", "size": 8, "length": 4, "burn_in": 2},
        "risk": "static_cvar",
        "n_step": 2,
    },
    "history": {"env": make_stacked_dict_env, "memory": "history", "num_envs": 4, "n_step": 2},
    "game-history": {
        "env": drl.OpenSpiel("tic_tac_toe"),
        "memory": "history",
        "memory.length": 2,
        "num_envs": 4,
    },
    "fixed_policy": {"head": "categorical", "policy": lambda observation: [0.3, 0.7]},
    "several_updates_per_call": {"update_every": 4, "target.double": False, "optimizer.weight_decay": 0.1},
    "shift-blend-priority": IMAGE_SETTINGS
    | {
        "encoder": "hybrid",
        "network": {"shift": 2, "precision": "float32"},
        "target.blend": 0.1,
        "replay.priority": 0.5,
    },
}
BOX_SETTINGS = {"env": make_box_env, "num_envs": 4, "update_every": 8, "actor.hidden": 16}
CONTINUOUS_CASES = {
    f"preset-{preset}": BOX_SETTINGS | {"preset": preset} for preset in CONTINUOUS_PRESETS
} | {
    "actor_critic": BOX_SETTINGS | {"update_every": 2},
    "actor_critic-wang-categorical": BOX_SETTINGS | {"head": "categorical", "risk": "wang"},
    "actor_critic-static_cvar-iqn": BOX_SETTINGS | {"head": "iqn", "risk": "static_cvar"},
    "cem-images": BOX_SETTINGS
    | {"env": lambda: NoiseEnv(spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.Box(-1, 1, (2,)))}
    | {"algorithm": "cem", "risk": "cvar"},
    "box-fixed_policy": BOX_SETTINGS | {"policy": lambda observation: [0.0, 2.25]},
}
TENSOR_ENV_CASES = {
    "tensor-cliff": {"env": "distrl/Cliff-v0"},
    "tensor-betting-static_cvar": {"env": "distrl/Betting-v0", "risk": "static_cvar"},
    "tensor-cartpole-history": {"env": "distrl/CartPole-v0", "memory": "history", "num_envs": 4, "n_step": 2},
    "tensor-hedging-actor_critic": BOX_SETTINGS | {"env": "distrl/HedgingContinuous-v0"},
}

FAST_SCHEDULES = {
    "replay.capacity": 100,
    "target.every": 48,
    "warmup_steps": 32,
    "optimizer.decay_steps": 32,
    "optimizer.final_lr_ratio": 0.0,
    "explore.steps": 96,
    "explore.epsilon": 0.1,
}


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def make_fast_schedule_agent(horizon, **settings):
    """Within 192 steps the ring wraps, the target is copied, and epsilon and the learning rate decay."""
    if isinstance(settings.get("env"), drl.OpenSpiel):
        pytest.importorskip("pyspiel")  # a CUDA host may lack it
    agent = make_small_agent(**FAST_SCHEDULES | settings)
    agent.state.counters.horizon = horizon
    return agent


def train_stack(agents, steps):
    stack = AgentStack(agents, threads=1)
    while agents[0].steps < steps:
        assert stack.advance_training(steps, steps) == {}
    return stack
