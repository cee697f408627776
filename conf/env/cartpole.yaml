_target_: distrl_torch.Gym
id: CartPole-v1
kwargs: {}
