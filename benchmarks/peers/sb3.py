"""SB3-contrib's QR-DQN."""

import functools

import numpy as np
import torch
from sb3_contrib import QRDQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv

import distrl_torch as drl

from . import BATCH_SIZE, CAPACITY, EPSILON, MAX_NORM, UPDATE_EVERY, WARMUP_STEPS, create_emulators


class AtariVecEnv(VecEnv):
    def __init__(self, game, num_envs):
        self.env = create_emulators(game, num_envs)
        super().__init__(num_envs, self.env.single_observation_space, self.env.single_action_space)

    def reset(self):
        return self.env.reset(seed=0)[0]

    def step_async(self, actions):
        self.env.send(actions)

    def step_wait(self):
        obs, rewards, terminated, truncated, info = self.env.recv()
        dones = terminated | truncated
        infos = [
            {"terminal_observation": info["final_obs"][i]} if done else {} for i, done in enumerate(dones)
        ]
        return obs, rewards.astype(np.float32), dones, infos

    def get_attr(self, *_, **__):
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = close = get_attr


class SmallConv(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.convolution = torch.nn.Conv2d(space.shape[-1], 16, 3)

    def forward(self, obs):
        return self.convolution(obs.permute(0, 3, 1, 2)).relu().flatten(1)


def configure_task(task, num_envs):
    """The policy's name, the vector environment, and the network's part of `policy_kwargs`."""
    if task == "cartpole":
        return "MlpPolicy", make_vec_env("CartPole-v1", num_envs), {"net_arch": [128, 128]}
    if task == "minatar":
        network = {"features_extractor_class": SmallConv, "net_arch": [128]}
        return "MlpPolicy", make_vec_env(drl.MinAtar("breakout").get_constructor(), num_envs), network
    return "CnnPolicy", AtariVecEnv(task, num_envs), {}


def build_train_function(preset, task, num_envs, **optimizer_options):
    policy, envs, network = configure_task(task, num_envs)
    model = QRDQN(
        policy,
        envs,
        buffer_size=CAPACITY,
        learning_starts=WARMUP_STEPS,
        batch_size=BATCH_SIZE,
        train_freq=1,
        gradient_steps=num_envs // UPDATE_EVERY,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        max_grad_norm=MAX_NORM,
        policy_kwargs={
            "n_quantiles": 200,
            "optimizer_class": torch.optim.Adam,
            "optimizer_kwargs": {"eps": 3.125e-4, **optimizer_options},
            **network,
        },
    )
    return functools.partial(model.learn, reset_num_timesteps=False)
