# Bellemare, Dabney and Munos 2017.
_target_: distrl_torch.Categorical
size: 51
low: -10.0
high: 10.0
