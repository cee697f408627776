# @package _global_
# C51 (Bellemare, Dabney and Munos 2017). Source: DQN Zoo.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/c51

label: c51
optimizer: {lr: 2.5e-4}
