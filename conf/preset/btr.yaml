# @package _global_
# Beyond The Rainbow (Clark et al. 2024). Source: the authors' code. Its outputs are not return distributions.
# Departures:
# - epsilon decay: linear and then constant, not exponential and then 0 from 100M frames.
# - quantile levels: stratified, and shared by a batch.
defaults:
  - shared/rainbow
  - _self_
  - override /head: paper/btr
  - override /encoder: impala

label: btr
num_envs: 64
batch_size: 256
update_every: 64
gamma: 0.997
warmup_steps: 200_000
target: {every: 32_000, double: false, munchausen: true, bonus_network: online}  # 500 updates
optimizer: {lr: 1.0e-4, eps: 1.953125e-5}  # 0.005 / 256
explore: {epsilon: 0.01, steps: 2_000_000}
replay:
  capacity: 1_048_576
  priority: 0.2
  priority_source: td_error
  correction: 0.2  # the source's weights have the exponent alpha
  final_correction: 0.2
