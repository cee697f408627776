# No layers: a critic of continuous actions has its own.
_target_: distrl_torch.Flatten
