# Dabney, Ostrovski, Silver and Munos 2018.
_target_: distrl_torch.IQN
size: 64
cosines: 64
huber: 1.0
spacing: even
