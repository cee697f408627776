# @package _global_
# Rainbow's components (Hessel et al. 2018).
defaults:
  - zoo
  - _self_

warmup_steps: 20_000
n_step: 3
target: {every: 8_000, double: true}
optimizer: {lr: 6.25e-5, eps: 1.5e-4}
explore: {epsilon: 0.0, steps: 0}  # the noisy layers explore
replay: {priority: 0.5}
network: {dueling: true, noisy: true}
