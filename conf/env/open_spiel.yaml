_target_: distrl_torch.OpenSpiel
game: ???
parameters: {}
