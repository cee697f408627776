# Dabney, Rowland, Bellemare and Munos 2018.
_target_: distrl_torch.Quantiles
size: 200
huber: 1.0
spacing: even
