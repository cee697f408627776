_target_: distrl_torch.Gym
id: Pendulum-v1
kwargs: {}
