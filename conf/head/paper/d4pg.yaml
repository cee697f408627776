# Barth-Maron et al. 2018.
_target_: distrl_torch.Categorical
size: 51
low: -150.0
high: 150.0
