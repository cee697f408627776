_target_: distrl_torch.Categorical
