_target_: distrl_torch.Mean
