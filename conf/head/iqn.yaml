_target_: distrl_torch.IQN
