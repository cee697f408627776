# Bodnar, Li, Hausman, Pastor and Kalakrishnan 2020.
_target_: distrl_torch.Quantiles
size: 100
huber: 0.002
spacing: even
