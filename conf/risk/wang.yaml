_target_: distrl_torch.Wang
eta: -0.75  # positive is risk-seeking
