_target_: distrl_torch.Gym
id: distrl/Coin-v0
kwargs: {}
