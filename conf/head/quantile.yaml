_target_: distrl_torch.Quantiles
