# @package _global_
# Q2-Opt with fixed quantiles (Bodnar, Li, Hausman, Pastor and Kalakrishnan 2020). Source: the paper.
# For its sampled levels, add head=iqn head.huber=0.002 head.spacing=even.
# Departures:
# - batch_size: 256, not 4,096 over many machines.
# - target.double: the online network selects the next action, not a second lagged one.
# - network: two hidden layers of 256 on the family's encoder, not the grasping network.
# - cem: a Sobol sequence replaces random samples, and the first round covers the action space uniformly.
defaults:
  - shared/sac
  - _self_
  - override /head: paper/q2_opt

label: q2_opt
algorithm: cem
gamma: 0.9
warmup_steps: 1_000
target: {entropy: false, ensemble: mixture}
optimizer: {lr: 1.0e-4}
explore: {epsilon: 0.2}
network: {critics: 1}
cem: {rounds: 2, samples: 64, elites: 6}
