# @package _global_
# FQF (Yang et al. 2019). Source: the authors' fqf.gin.
# Departures:
# - fraction optimizer: Adam, not RMSprop.
# - target fractions: the target network proposes its own.
defaults:
  - shared/zoo
  - _self_
  - override /head: paper/fqf

label: fqf
optimizer: {lr: 5.0e-5, max_norm: null}
