_target_: distrl_torch.Nature
