# Images whose height or width is under 36 pixels.
steps: 1_000_000
num_envs: 16
batch_size: 64
warmup_steps: 5_000
update_every: 16
n_step: 3
cut_traces: true
encoder: {auto: distrl_torch.SmallConv, paper: distrl_torch.SmallConv}
target: {every: 2_000, double: true}
optimizer: {lr: 1.0e-3, decay_steps: 200_000, final_lr_ratio: 0.05, average: 0.05, eps: 1.0e-8, max_norm: null}
explore: {epsilon: 0.01, steps: 50_000}
replay: {capacity: 100_000, priority: 0.0, correction: 0.4}
network: {hidden: 128, dueling: false, layer_norm: true, shift: 0, anchor_mean: true, precision: float32}
prediction: {updates: 2000, batch_size: 128, lr: 3.0e-4}
eval: {every: 100_000, episodes: 50, epsilon: 0.0, max_steps: 10_000}
threads: 1
log: {every: 10_000}
checkpoint: {every: 100_000}
