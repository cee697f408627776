_target_: distrl_torch.Hanabi
variant: full  # full, small or very_small
players: 2
