# @package _global_
# The Rainbow agent of the Hanabi challenge (Bard et al. 2020). Source: the Hanabi Learning Environment.
# Departures:
# - num_envs: 8 games advance in parallel, not 1.
# - observations: they are standardized by running statistics.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/hanabi_rainbow
  - override /encoder: mlp

label: hanabi_rainbow
steps: 100_000_000
encoder: {width: 512, depth: 1, layer_norm: false}
warmup_steps: 500
target: {every: 500}
optimizer: {lr: 2.5e-5, eps: 3.125e-5, max_norm: null}
explore: {epsilon: 0.0, steps: 1_000}
replay: {capacity: 50_000, priority: 0.5, correction: 0.5, final_correction: 0.5}
eval: {epsilon: 0.0}
