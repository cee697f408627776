# Overrides for a Box action space, with any observations.
algorithm: actor_critic
update_every: 2
n_step: 1  # longer returns keep Hopper in a local optimum
cut_traces: false
target: {every: 250, blend: 0.05, double: true, ensemble: min, entropy: true}
optimizer: {weight_decay: 0.1}
explore: {epsilon: 0.0, steps: 0, noise: 0.0}
network: {hidden: 256, critics: 2, dueling: false}
eval: {epsilon: 0.0}
offline: {weight: 0.05}
