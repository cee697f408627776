# Yang et al. 2019.
_target_: distrl_torch.FQF
size: 32
cosines: 64
huber: 1.0
spacing: even
proposal_rate: 5.0e-5  # 2.5e-9, a public reimplementation's learning rate, divided by optimizer.lr
