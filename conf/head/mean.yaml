# Plain DQN.
_target_: distrl_torch.Moments
size: 1
