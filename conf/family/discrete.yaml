# Discrete actions, with any observations.
algorithm: dqn
target: {blend: 1.0, ensemble: mixture, entropy: false}
optimizer: {weight_decay: 0.0}
explore: {noise: 0.0}
network: {critics: 1}
offline: {weight: 0.01}
