# Overrides of continuous.yaml for observations that are not images.
num_envs: 4
batch_size: 128
update_every: 1
encoder: {auto: distrl_torch.Flatten, paper: distrl_torch.Flatten}
optimizer: {lr: 1.0e-3, decay_steps: 60_000, final_lr_ratio: 0.1, average: 0.01}
prediction: {updates: 2000, batch_size: 256, lr: 5.0e-4}
eval: {episodes: 10}
