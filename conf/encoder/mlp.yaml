_target_: distrl_torch.MLP
