_target_: distrl_torch.Gym
id: distrl/TradingContinuous-v0
kwargs: {}
