# @package _global_
# Our Atari defaults, scaled up for 200M frames on a GPU. It has not been run to a score.
# The encoder, the batch, the replay ratio and the learning rate are those of Clark et al. (2024).
defaults:
  - _self_
  - override /encoder: impala

label: large
steps: 50_000_000
num_envs: 64
batch_size: 256
update_every: 64
warmup_steps: 200_000
n_step: 3  # uncut returns from a long replay come from older policies
target: {every: 32_000}
optimizer: {lr: 1.0e-4, decay_steps: 50_000_000, eps: 2.0e-5}
explore: {steps: 1_000_000}
replay: {capacity: 1_000_000}
network: {hidden: 512}
