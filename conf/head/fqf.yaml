_target_: distrl_torch.FQF
