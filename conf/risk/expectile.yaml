_target_: distrl_torch.Expectile
level: 0.25  # above 0.5 is risk-seeking
