_target_: distrl_torch.EVaR
alpha: 0.1
