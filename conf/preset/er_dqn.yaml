# @package _global_
# ER-DQN (Rowland et al. 2019). Source: DQN Zoo's QR-DQN, since no published configuration is known.
# Departures:
# - imputation: in closed form, not by a root finder.
# - loss: outer levels have larger weights.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/er_dqn

label: er_dqn
optimizer: {lr: 5.0e-5}
