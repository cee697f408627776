# MinAtar's overrides of grid.yaml. Tuned on Breakout.
n_step: 6
target: {every: 500}
explore: {steps: 30_000}
network: {dueling: true}
