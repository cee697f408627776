"""The vector environment of a collector: a batch on the device, or Gymnasium's and ALE's on the host."""

from collections.abc import Callable
from dataclasses import replace

import torch

from ..config.agent_config import AgentConfig
from ..envs import VectorEnv, VectorEnvOptions
from ..envs.gym import GymnasiumFactory
from ..tensor_envs import TensorVectorEnv
from ..training.collector import Collector
from ..training.tensor_collector import TensorCollector


def build_env_source(
    config: AgentConfig, options: VectorEnvOptions, device: torch.device
) -> tuple[type[Collector], Callable[[int], VectorEnv]]:
    """The fastest collector for the environment, and a function that creates it from a seed."""
    if options.render or not config.env.is_batched:
        return Collector, lambda seed: config.env.create_vector_env(replace(options, seed=seed))
    assert isinstance(config.env, GymnasiumFactory)
    env, max_steps = config.env.create_batched_env()
    options = replace(options, max_episode_steps=max_steps or options.max_episode_steps, spec=config.spec)
    # A fixed policy reads raw observations, and an inferred stack is checked at each step, on the host.
    needs_host = config.policy or any(component.is_stack_inferred for component in config.spec.components)
    return Collector if needs_host else TensorCollector, TensorVectorEnv(env, options, device).set_seed
