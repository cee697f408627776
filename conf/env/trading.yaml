_target_: distrl_torch.Gym
id: distrl/Trading-v0
kwargs: {}
