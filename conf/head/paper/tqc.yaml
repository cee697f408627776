# Kuznetsov, Shvechikov, Grishin and Vetrov 2020.
_target_: distrl_torch.Quantiles
size: 25
huber: 1.0
spacing: even
