# Observations that are not images.
steps: 100_000
num_envs: 8
batch_size: 128
warmup_steps: 1_000
update_every: 16
n_step: 5
cut_traces: exploration  # true under a risk measure: stale actions in a return would distort its tails
encoder: {auto: distrl_torch.MLP, paper: distrl_torch.MLP}
target: {every: 256, double: true}
optimizer: {lr: 2.0e-3, decay_steps: 60_000, final_lr_ratio: 0.01, average: 0.05, eps: 1.0e-8, max_norm: null}
explore: {epsilon: 0.05, steps: 20_000}
replay: {capacity: 1_000_000, priority: 0.0, correction: 0.4}
network: {hidden: 128, dueling: false, layer_norm: true, shift: 0, anchor_mean: true, precision: float32}
prediction: {updates: 1000, batch_size: 256, lr: 1.0e-3}
eval: {every: 10_000, episodes: 20, epsilon: 0.0, max_steps: 10_000}
threads: 1  # a second thread does not speed up a network this small
log: {every: 1_000}
checkpoint: {every: 10_000}
