# Needs the box2d extra.
_target_: distrl_torch.Gym
id: distrl/WindyLunarLander-v0
kwargs: {}
