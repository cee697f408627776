_target_: distrl_torch.MMD
