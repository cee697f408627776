# @package _global_
# D4PG (Barth-Maron et al. 2018). Source: Acme. Its support suits rewards in [0, 1]: set head.low and head.high
# for other tasks.
# Departures:
# - update_every: one actor and a fixed replay ratio, not many asynchronous actors.
# - network: three hidden layers of 256 with layer norm in each, not Acme's mixed widths with one layer norm.
# - optimizer.max_norm: 40 bounds the gradients, and the action's gradient is not clipped.
defaults:
  - shared/sac
  - _self_
  - override /head: paper/d4pg

label: d4pg
warmup_steps: 1_000
update_every: 8
n_step: 5
target: {every: 800, blend: 1.0, double: false, entropy: false, ensemble: mixture}  # a copy every 100 updates
optimizer: {lr: 1.0e-4, max_norm: 40.0}
explore: {noise: 0.3}
network: {depth: 3, critics: 1, layer_norm: true}
actor: {temperature: 0.0}
