# @package _global_
# IQN (Dabney, Ostrovski, Silver and Munos 2018). Source: DQN Zoo, which acts with 64 quantile levels.
# Departures:
# - quantile levels: stratified, and shared by a batch.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/iqn

label: iqn
warmup_steps: 20_000
optimizer: {lr: 5.0e-5, max_norm: null}
