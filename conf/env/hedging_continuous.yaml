_target_: distrl_torch.Gym
id: distrl/HedgingContinuous-v0
kwargs: {}
