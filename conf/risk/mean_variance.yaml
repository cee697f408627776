_target_: distrl_torch.MeanVariance
weight: 0.1  # per unit of reward; negative is risk-seeking
