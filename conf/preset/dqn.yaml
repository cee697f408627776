# @package _global_
# DQN (Mnih et al. 2015) with Adam and the squared error. Source: Dopamine's JAX dqn.gin.
defaults:
  - shared/zoo
  - _self_
  - override /head: mean

label: dqn
warmup_steps: 20_000
target: {every: 8_000}
optimizer: {lr: 6.25e-5, eps: 1.5e-4, max_norm: null}
explore: {steps: 250_000}
