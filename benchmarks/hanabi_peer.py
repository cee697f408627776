"""The moves per second of `preset=hanabi_rainbow`, beside Tianshou's C51 on PettingZoo's Hanabi.

    python benchmarks/hanabi_peer.py

Both have two players, 8 games, one shared network of 2x512, prioritized replay, fused Adam and a batch of 32
for every 4 moves. Tianshou learns from successive moves, since its multi-agent manager would split each batch
into an update for each player. It needs the `benchmark` extra, and an idle machine.
"""

import time

import numpy as np
import pettingzoo
import torch
from tianshou.algorithm import C51
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

import distrl_torch as drl

NUM_ENVS, WARMUP_MOVES, ROUND_MOVES, ROUND_COUNT = 8, 1600, 800, 5


class TeamRewardEnv(PettingZooEnv):
    def step(self, action):
        observation, rewards, *others = super().step(action)
        return observation, rewards[0], *others


def build_peer():
    envs = DummyVectorEnv([lambda: TeamRewardEnv(pettingzoo.make("aec", "classic/hanabi_v5"))] * NUM_ENVS)
    space = envs.action_space[0]
    network = Net(state_shape=658, action_shape=space.n, hidden_sizes=[512, 512], softmax=True, num_atoms=51)
    policy = C51Policy(model=network, action_space=space, num_atoms=51, v_min=-25, v_max=25)
    optimizer = TorchOptimizerFactory(torch.optim.Adam, lr=2.5e-5, eps=3.125e-5, fused=True)
    algorithm = C51(policy=policy, optim=optimizer, target_update_freq=125)
    buffer = PrioritizedVectorReplayBuffer(50_000, NUM_ENVS, alpha=0.5, beta=0.5)
    collector = Collector(algorithm, envs, buffer)
    collector.reset()

    def learn(moves):
        with policy_within_training_step(policy):
            for _ in range(moves // NUM_ENVS):
                with torch.no_grad():
                    collector.collect(n_step=NUM_ENVS)
                for _ in range(NUM_ENVS // 4):
                    algorithm.update(buffer, 32)

    return learn


def measure_rate(learn):
    start_time = time.perf_counter()
    learn(ROUND_MOVES)
    return ROUND_MOVES / (time.perf_counter() - start_time)


if __name__ == "__main__":
    torch.set_num_threads(1)
    functions = drl.Agent(drl.Hanabi(), preset="hanabi_rainbow", device="cpu").learn, build_peer()
    for function in functions:
        function(WARMUP_MOVES)
    ours, theirs = np.median([[*map(measure_rate, functions)] for _ in range(ROUND_COUNT)], 0)
    print(f"{ours:.0f} moves/s against Tianshou's {theirs:.0f}: {ours / theirs:.2f}x")
