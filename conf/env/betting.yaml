_target_: distrl_torch.Gym
id: distrl/Betting-v0
kwargs: {}
