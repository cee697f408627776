_target_: distrl_torch.Contrast
