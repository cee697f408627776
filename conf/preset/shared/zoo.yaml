# @package _global_
# The papers' common settings, as configured in DQN Zoo (Quan and Ostrovski 2020).
# Departures, for every preset:
# - num_envs: 8 environments step in parallel, not 1. The two updates of a vector step share a sample, so the second
#   one's priorities, target noise and double-Q choice are one update old. der and btr have their sources' counts.
# - protocol: env.protocol selects it. DQN Zoo's is noop.
# - evaluation: a number of episodes (eval.episodes), not of frames.
# Tensors are float32. On Ampere and later GPUs, cuDNN convolutions multiply in TF32, whatever the process has set.
defaults:
  - _self_
  - override /encoder: paper

algorithm: dqn
steps: 50_000_000  # 200M frames
gamma: 0.99
num_envs: 8
batch_size: 32
warmup_steps: 50_000
update_every: 4
n_step: 1
cut_traces: false
target: {every: 10_000, double: false}
optimizer: {decay_steps: null, final_lr_ratio: 1.0, average: 0.0, eps: 3.125e-4, max_norm: 10.0}
explore: {epsilon: 0.01, steps: 1_000_000}
replay: {capacity: 1_000_000, priority: 0.0, correction: 0.4}
network: {hidden: 512, dueling: false, layer_norm: false, shift: 0, rescale: false, anchor_mean: false, precision: float32}
prediction: {updates: 0}
eval: {epsilon: 0.001}
