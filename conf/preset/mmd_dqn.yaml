# @package _global_
# MMD-DQN (Nguyen-Tang, Gupta and Venkatesh 2021). Source: the authors' mmd_atari.gin.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/mmd_dqn

label: mmd_dqn
optimizer: {lr: 5.0e-5, max_norm: null}
