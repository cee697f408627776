_target_: distrl_torch.Gym
id: ???  # a Gymnasium id, or module:id to import your module first
kwargs: {}
wrappers: []  # such as [NormalizeObservation, {TimeLimit: {max_episode_steps: 200}}]
