# Bard et al. 2020.
_target_: distrl_torch.Categorical
size: 51
low: -25.0
high: 25.0
