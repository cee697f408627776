_target_: distrl_torch.Power
eta: -2.0  # positive is risk-seeking
