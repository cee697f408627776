# Overrides of offline.yaml for images of 36 pixels or more.
steps: 200_000
target: {every: 250}
optimizer: {lr: 1.5e-4, decay_steps: 200_000}
eval: {every: 25_000}
