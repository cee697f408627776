# @package _global_
# Data-efficient Rainbow (van Hasselt, Hessel and Aslanides 2019). Source: Dopamine's DER.gin.
# Its protocol has no sticky actions: use +suite=atari100k or env.protocol=noop.
defaults:
  - shared/rainbow
  - _self_
  - override /head: paper/c51

label: der
steps: 100_000
num_envs: 1
n_step: 10
warmup_steps: 1_600
update_every: 1
target: {every: 2_000}
optimizer: {lr: 1.0e-4, max_norm: null}
explore: {epsilon: 0.01, steps: 2_000}
replay: {correction: 0.5, final_correction: 0.5}
network: {noise_scale: 0.1}
eval: {episodes: 100}
