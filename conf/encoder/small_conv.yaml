_target_: distrl_torch.SmallConv
