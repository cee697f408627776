# Overrides of offline.yaml for a Box action space.
optimizer: {weight_decay: 0.0}
target: {blend: 0.02, ensemble: mixture, entropy: false}  # the minimum or a bonus would bias the predictions
