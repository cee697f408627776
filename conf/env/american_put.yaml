_target_: distrl_torch.Gym
id: distrl/AmericanPut-v0
kwargs: {}
