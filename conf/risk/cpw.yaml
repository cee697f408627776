_target_: distrl_torch.CPW
eta: 0.71
