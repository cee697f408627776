# @package _global_
# QR-DQN (Dabney, Rowland, Bellemare and Munos 2018). Source: DQN Zoo.
# Departures:
# - head.size: the paper's 200, not 201.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/qr_dqn

label: qr_dqn
optimizer: {lr: 5.0e-5}
