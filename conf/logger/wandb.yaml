# Mirrors the local files.
name: wandb
project: distrl
entity: null
mode: null  # online, offline or disabled; null defers to WANDB_MODE
