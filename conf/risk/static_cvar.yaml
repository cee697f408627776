# Maximizes the mean return of the worst alpha fraction of episodes.
_target_: distrl_torch.StaticCVaR
alpha: 0.1
