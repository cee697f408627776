"""Reject settings that an algorithm cannot use, before anything is allocated."""

import torch

from ..distributions import Atoms
from ..envs import EnvFactory, EnvSpec, NoEnv
from ..errors import require
from ..risk import Risk
from ..sketches import MMD, Sketch
from .schema import GRUMemory, Settings


def check_algorithm(settings: Settings, spec: EnvSpec) -> None:
    algorithm, target, network = settings.algorithm, settings.target, settings.network
    require(
        spec.is_continuous == (algorithm != "dqn"),
        f"algorithm={algorithm}, which is given or set by the preset, does not apply to "
        + (
            "a Box action space: use actor_critic or cem."
            if spec.is_continuous
            else "discrete actions: use dqn."
        ),
    )
    discrete_only = {
        "target.munchausen": target.munchausen,
        "network.dueling": network.dueling,
        "network.noisy": network.noisy,
        "offline.conservatism": settings.offline.conservatism,
    }
    continuous_only = {
        "explore.noise": settings.explore.noise,
        "network.critics": network.critics > 1,
        "target.ensemble": target.ensemble != "mixture",
    }
    for key, is_set in (discrete_only if spec.is_continuous else continuous_only).items():
        require(not is_set, f"{key} does not apply to algorithm={algorithm}.")
    require(
        not target.entropy or (algorithm == "actor_critic" and settings.actor.temperature),
        "target.entropy needs a stochastic actor: algorithm=actor_critic, with actor.temperature above 0.",
    )
    require(
        settings.cem.elites <= settings.cem.samples,
        f"cem.elites ({settings.cem.elites}) must not exceed cem.samples ({settings.cem.samples}).",
    )


def check_memory(settings: Settings, has_dataset: bool) -> None:
    if not isinstance(memory := settings.memory, GRUMemory):
        return
    require(
        not has_dataset,
        "memory=gru needs the recurrent states of an actor, which a dataset lacks: use memory=history.",
    )
    require(not settings.replay.priority, "memory=gru samples windows uniformly: set replay.priority=0.")
    require(
        settings.batch_size % memory.length == 0,
        f"batch_size ({settings.batch_size}) must be a multiple of memory.length ({memory.length}).",
    )


def check_dataset_settings(settings: Settings, env: EnvFactory, has_dataset: bool, has_policy: bool) -> None:
    offline = settings.offline
    require(has_dataset or not offline.conservatism, "offline.conservatism (preset=cql) needs a dataset.")
    if not has_dataset:
        return
    require(not settings.replay.priority, "A dataset is sampled uniformly: set replay.priority=0.")
    require(
        offline.fraction == 1 or not isinstance(env, NoEnv),
        f"offline.fraction={offline.fraction} takes the rest of each batch from an environment: give `env`.",
    )
    require(
        settings.algorithm != "cem" or offline.fraction < 1 or has_policy or not offline.weight,
        "algorithm=cem cannot be kept near the logged actions. Use algorithm=actor_critic or, if the dataset "
        "covers the whole action space, set offline.weight=0.",
    )


def require_risk_gradient(head: Sketch, risk: Risk) -> None:
    """An actor learns from the gradient of `risk` with respect to the values of `head`."""
    sketch = MMD(head.size) if isinstance(head, MMD) else head  # Gaussian kernels have no projection
    with torch.inference_mode(False), torch.enable_grad():
        values = sketch.project(Atoms.of(torch.linspace(-1, 1, 256).asinh()[None])).requires_grad_()
        score = risk(head.impute(values)).sum()
        gradient = torch.autograd.grad(score, values)[0] if score.requires_grad else torch.zeros(())
    require(
        gradient.isfinite().all() and gradient.any(),
        f"{risk} has no finite, nonzero gradient on {head}, so an actor cannot maximize it. "
        "Use head=quantile, or algorithm=cem.",
    )
