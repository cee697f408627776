# @package _global_
# Munchausen IQN (Vieillard, Pietquin and Geist 2020). Source: the authors' atari.gin.
# Its outputs are not return distributions.
# Departures:
# - quantile levels: stratified, and shared by a batch. Acting uses 64, not 32.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/iqn

label: m_iqn
warmup_steps: 20_000
target: {every: 8_000, munchausen: true}  # temperature 0.03, scale 0.9, clip at -1, as in the paper
optimizer: {lr: 5.0e-5, max_norm: null}
explore: {steps: 250_000}
