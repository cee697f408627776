# Hanabi's overrides of games.yaml. Tuned on the very small game.
steps: 1_000_000
optimizer: {lr: 1.0e-3, decay_steps: 200_000, final_lr_ratio: 0.05}
explore: {epsilon: 0.1}  # more would end most games before the late turns
replay: {capacity: 100_000}
