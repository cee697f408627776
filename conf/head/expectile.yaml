_target_: distrl_torch.Expectiles
