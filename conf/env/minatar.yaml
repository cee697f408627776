_target_: distrl_torch.MinAtar
game: breakout
