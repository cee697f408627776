_target_: distrl_torch.VaR
alpha: 0.1
