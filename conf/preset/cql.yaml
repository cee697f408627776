# @package _global_
# Conservative Q-learning on QR-DQN (Kumar, Zhou, Tucker and Levine 2020), for discrete actions.
# The paper's offline.conservatism is 1 on 10% of an Atari replay, and 4 on 1%.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/qr_dqn

label: cql
steps: 1_000_000
target: {every: 2_000}
optimizer: {lr: 5.0e-5, max_norm: null}
offline: {conservatism: 1.0, weight: 0.0, min_ratio: 0.0}
