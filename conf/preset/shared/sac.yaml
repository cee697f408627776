# @package _global_
# Soft actor-critic's settings (Haarnoja et al. 2018), which the other continuous presets change.
# Departures, for every preset:
# - observations: vectors are standardized by running statistics.
# - initialization: the first layer's weights of the observation and of the action are scaled separately.
# - evaluation: predictions come from the predictor, which does not affect training.
defaults:
  - _self_
  - override /encoder: paper

algorithm: actor_critic
steps: 1_000_000
gamma: 0.99
num_envs: 1
batch_size: 256
warmup_steps: 10_000
update_every: 1
n_step: 1
target: {blend: 0.005, double: true, entropy: true}
optimizer: {lr: 3.0e-4, decay_steps: null, final_lr_ratio: 1.0, average: 0.0, eps: 1.0e-8, max_norm: null, weight_decay: 0.0}
explore: {epsilon: 0.0, steps: 0, noise: 0.0}
replay: {capacity: 1_000_000, priority: 0.0}
network: {hidden: 256, depth: 2, critics: 2, layer_norm: false, rescale: false, anchor_mean: false, precision: float32}
actor: {hidden: 256, every: 1, temperature: 1.0, entropy: -1.0}
