# Rowland et al. 2019.
_target_: distrl_torch.Expectiles
size: 11
spacing: even
