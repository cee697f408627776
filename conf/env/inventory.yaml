_target_: distrl_torch.Gym
id: distrl/Inventory-v0
kwargs: {}
