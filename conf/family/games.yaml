# Overrides for turn-based games. A step is one move.
steps: 300_000
num_envs: 16
n_step: 1
explore: {epsilon: 0.5}  # self-play must also reach the positions that other players would
network: {hidden: 256}
eval: {every: 30_000, episodes: 100}
log: {every: 5_000}
checkpoint: {every: 50_000}
