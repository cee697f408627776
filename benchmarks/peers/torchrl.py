"""TorchRL's C51 and Rainbow, from its loss, actor and buffers, in a minimal loop with fused Adam.

Its loss reads tensors on the host, so it can be compiled but not captured as a CUDA graph.
"""

import torch
from tensordict import TensorDict
from torch import nn
from torchrl.data import (
    Categorical,
    LazyTensorStorage,
    TensorDictPrioritizedReplayBuffer,
    TensorDictReplayBuffer,
)
from torchrl.envs import ExplorationType, MultiStepTransform, set_exploration_type
from torchrl.modules import MLP, ConvNet, DistributionalQValueActor, NoisyLinear, reset_noise
from torchrl.objectives import DistributionalDQNLoss, HardUpdate

from . import BATCH_SIZE, CAPACITY, DEVICE, EPSILON, MAX_NORM, UPDATE_EVERY, WARMUP_STEPS, create_emulators

ATOM_COUNT = 51


class Network(nn.Module):
    def __init__(self, action_count, rainbow):
        super().__init__()
        sizes = {"num_cells": [32, 64, 64], "kernel_sizes": [8, 4, 3], "strides": [4, 2, 1]}
        self.encoder = ConvNet(4, **sizes, activation_class=nn.ReLU)
        layers = {
            "num_cells": [512],
            "activation_class": nn.ReLU,
            "layer_class": NoisyLinear if rainbow else nn.Linear,
        }
        self.advantage = MLP(3136, (ATOM_COUNT, action_count), **layers)
        self.value = MLP(3136, (ATOM_COUNT, 1), **layers) if rainbow else None

    def forward(self, obs):
        features = self.encoder(obs / 255)
        logits = self.advantage(features)
        return logits if self.value is None else self.value(features) + logits - logits.mean(-1, keepdim=True)


def build_train_function(preset, task, num_envs, compiled=False):
    envs, rainbow = create_emulators(task, num_envs), preset == "rainbow"
    action_count = int(envs.single_action_space.n)
    actor = DistributionalQValueActor(
        Network(action_count, rainbow), torch.linspace(-10, 10, ATOM_COUNT), spec=Categorical(action_count)
    ).to(DEVICE)
    loss = DistributionalDQNLoss(actor, gamma=0.99).to(DEVICE)
    target_updater = HardUpdate(loss, value_network_update_interval=2500)
    weights = [weight for weight in loss.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, 5e-5, eps=3.125e-4, fused=True)
    buffer_options = {"storage": LazyTensorStorage(CAPACITY, device=DEVICE), "batch_size": BATCH_SIZE}
    if rainbow:
        buffer = TensorDictPrioritizedReplayBuffer(alpha=0.5, beta=0.4, **buffer_options)
    else:
        buffer = TensorDictReplayBuffer(**buffer_options)
    multi_step, compute_loss = MultiStepTransform(3, 0.99), torch.compile(loss) if compiled else loss
    obs = torch.from_numpy(envs.reset(seed=0)[0]).to(DEVICE)

    @torch.no_grad()
    def collect_step():
        nonlocal obs
        step = actor(TensorDict(observation=obs, batch_size=[num_envs])).select("observation", "action")
        action = torch.where(
            torch.rand(num_envs) < EPSILON, torch.randint(action_count, (num_envs,)), step["action"].cpu()
        )
        obs, reward, terminated, truncated = (
            torch.from_numpy(array).to(DEVICE) for array in envs.step(action.numpy())[:4]
        )
        outcome = {"reward": reward.float(), "terminated": terminated, "done": terminated | truncated}
        step["action"] = action.to(DEVICE)
        step["next"] = {"observation": obs} | {key: array[:, None] for key, array in outcome.items()}
        step = multi_step.inv(step[:, None]) if rainbow else step
        if step is not None:
            buffer.extend(step.reshape(-1))

    def update_network():
        batch = buffer.sample()
        if rainbow:
            batch["steps_to_next_obs"] = batch["steps_to_next_obs"].view(-1, 1)
            actor.apply(reset_noise)
        optimizer.zero_grad()
        compute_loss(batch)["loss"].backward()
        nn.utils.clip_grad_norm_(weights, MAX_NORM)
        optimizer.step()
        target_updater.step()
        if rainbow:
            buffer.update_tensordict_priority(batch)

    @set_exploration_type(ExplorationType.RANDOM)
    def train(steps):
        for _ in range(steps // num_envs):
            collect_step()
            for _ in range(num_envs // UPDATE_EVERY if len(buffer) > WARMUP_STEPS else 0):
                update_network()

    return train
