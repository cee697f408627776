# Overrides for learning from a dataset alone. A step is one gradient update.
steps: 10_000
target: {every: 50}
optimizer: {lr: 1.0e-3, decay_steps: 5_000, final_lr_ratio: 0.05, average: 0.05}
replay: {priority: 0.0}
eval: {every: 5_000}
log: {every: 500}
checkpoint: {every: 5_000}
