_target_: distrl_torch.Gym
id: distrl/Hedging-v0
kwargs: {}
