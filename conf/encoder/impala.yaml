_target_: distrl_torch.Impala
