_target_: distrl_torch.Gym
id: distrl/Cliff-v0
kwargs: {}
