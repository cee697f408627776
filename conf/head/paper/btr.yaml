# Clark et al. 2024.
_target_: distrl_torch.IQN
size: 8
cosines: 64
huber: 1.0
spacing: even
