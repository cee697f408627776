# Images whose height and width are 36 pixels or more.
steps: 2_500_000
num_envs: 8
batch_size: 32
warmup_steps: 10_000
update_every: 8
n_step: 5
cut_traces: true
encoder: {auto: distrl_torch.Nature, paper: distrl_torch.Nature}
target: {every: 2_000, double: true}
optimizer: {lr: 2.5e-4, decay_steps: 2_000_000, final_lr_ratio: 0.25, average: 0.0, eps: 1.0e-6, max_norm: null}
explore: {epsilon: 0.01, steps: 50_000}
replay: {capacity: 1_000_000, priority: 0.0, correction: 0.4}
network: {hidden: 256, dueling: true, layer_norm: true, shift: 0, anchor_mean: true, precision: fastest}
prediction: {updates: 2000, batch_size: 64, lr: 1.0e-4}
eval: {every: 250_000, episodes: 10, epsilon: 0.001, max_steps: 27_000}
threads: null
log: {every: 10_000}
checkpoint: {every: 100_000}
