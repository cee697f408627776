# Atari's overrides of pixels.yaml. Tuned on Pong and Boxing.
n_step: 10
cut_traces: false  # cutting traces would run the encoder n_step times for each target
encoder: {auto: distrl_torch.Hybrid}
target: {every: 1_000, double: false}
explore: {steps: 30_000}
replay: {capacity: 200_000, priority: 0.5, correction: 1.0}  # a correction below 1 would bias the distribution
network: {shift: 4, anchor_mean: false}  # clipped rewards have no rare extremes
prediction: {updates: 0}  # on Pong the predictor lags behind the improving policy, and is not consistently closer
