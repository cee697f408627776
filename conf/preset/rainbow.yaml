# @package _global_
# Rainbow (Hessel et al. 2018). Source: DQN Zoo.
# Departures:
# - optimizer.eps: the paper's 1.5e-4, not 1.5625e-4.
# - eval.epsilon: 0.001 with the noise off, not 0.
# - uniform samples: none, where the source draws 0.1% of its samples uniformly.
defaults:
  - shared/rainbow
  - _self_
  - override /head: paper/c51

label: rainbow
network: {noise_scale: 0.1}
