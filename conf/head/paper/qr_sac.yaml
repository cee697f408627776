# Wurman et al. 2022.
_target_: distrl_torch.Quantiles
size: 32
huber: 1.0
spacing: even
