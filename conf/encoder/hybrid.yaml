_target_: distrl_torch.Hybrid
