_target_: distrl_torch.Moments
size: 4
