"""Tianshou's QR-DQN, C51, Rainbow, IQN and FQF, with its own Atari networks and buffers, and fused Adam."""

import numpy as np
import torch
from tianshou.algorithm import C51, FQF, IQN, QRDQN, RainbowDQN
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.fqf import FQFPolicy
from tianshou.algorithm.modelfree.iqn import IQNPolicy
from tianshou.algorithm.modelfree.qrdqn import QRDQNPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
from tianshou.env.atari.atari_network import C51Net, DQNet, QRDQNet, RainbowNet
from tianshou.utils.net.discrete import FractionProposalNetwork, FullQuantileFunction, ImplicitQuantileNetwork
from tianshou.utils.torch_utils import policy_within_training_step

from . import BATCH_SIZE, CAPACITY, DEVICE, EPSILON, MAX_NORM, UPDATE_EVERY, WARMUP_STEPS, create_emulators

ADAM = TorchOptimizerFactory(torch.optim.Adam, lr=5e-5, eps=3.125e-4, fused=True)
FRAME_STACK_OPTIONS = {"ignore_obs_next": True, "save_only_last_obs": True, "stack_num": 4}
FIXED_OUTPUT_ALGORITHMS = {
    "qr_dqn": (QRDQN, QRDQNPolicy, QRDQNet, 1),
    "c51": (C51, C51Policy, C51Net, 1),
    "rainbow": (RainbowDQN, C51Policy, RainbowNet, 3),
}


class AtariEnvPool:
    """The emulators with EnvPool's interface, which Tianshou's collector supports."""

    is_async = False

    def __init__(self, game, num_envs):
        self.env, self.num_envs = create_emulators(game, num_envs), num_envs
        self.action_space = self.env.single_action_space
        self.obs = self.env.reset(seed=0)[0]

    def __len__(self):
        return self.num_envs

    def reset(self, env_id=slice(None)):
        return self.obs[env_id], np.array([{}] * self.num_envs)[env_id]

    def step(self, actions, _):
        self.obs, reward, terminated, truncated, _ = self.env.step(actions)
        return self.obs, reward, terminated, truncated, np.array([{}] * self.num_envs)


def build_algorithm(preset, space):
    shape = {"c": 4, "h": 84, "w": 84, "action_shape": [space.n]}
    policy_options = {"action_space": space, "eps_training": EPSILON}
    algorithm_options = {"optim": ADAM, "target_update_freq": 2500}
    if preset in FIXED_OUTPUT_ALGORITHMS:
        algorithm_class, policy_class, network_class, n_step = FIXED_OUTPUT_ALGORITHMS[preset]
        policy = policy_class(model=network_class(**shape).to(DEVICE), **policy_options)
        algorithm = algorithm_class(policy=policy, n_step_return_horizon=n_step, **algorithm_options)
        algorithm.optim = algorithm._create_optimizer(policy, ADAM, MAX_NORM)
        return algorithm
    layers = {
        "preprocess_net": DQNet(**shape, features_only=True),
        "action_shape": [space.n],
        "hidden_sizes": [512],
    }
    if preset == "iqn":
        sizes = dict.fromkeys(("sample_size", "online_sample_size", "target_sample_size"), 64)
        policy = IQNPolicy(model=ImplicitQuantileNetwork(**layers).to(DEVICE), **sizes, **policy_options)
        return IQN(policy=policy, **algorithm_options)
    model, proposal = FullQuantileFunction(**layers).to(DEVICE), FractionProposalNetwork(32, 3136).to(DEVICE)
    policy = FQFPolicy(model=model, fraction_model=proposal, **policy_options)
    return FQF(
        policy=policy,
        fraction_optim=TorchOptimizerFactory(torch.optim.RMSprop, lr=2.5e-9),
        **algorithm_options,
    )


def build_train_function(preset, task, num_envs):
    envs = AtariEnvPool(task, num_envs)
    algorithm = build_algorithm(preset, envs.action_space).to(DEVICE)
    if preset == "rainbow":
        buffer = PrioritizedVectorReplayBuffer(CAPACITY, num_envs, alpha=0.5, beta=0.4, **FRAME_STACK_OPTIONS)
    else:
        buffer = VectorReplayBuffer(CAPACITY, num_envs, **FRAME_STACK_OPTIONS)
    collector = Collector(algorithm, envs, buffer, exploration_noise=True)
    collector.reset()

    def train(steps):
        with policy_within_training_step(algorithm.policy):
            for _ in range(steps // num_envs):
                with torch.no_grad():
                    collector.collect(n_step=num_envs, random=len(buffer) < WARMUP_STEPS)
                for _ in range(num_envs // UPDATE_EVERY if len(buffer) > WARMUP_STEPS else 0):
                    algorithm.update(buffer, BATCH_SIZE)

    return train
