_target_: distrl_torch.MeanCVaR
alpha: 0.1
weight: 0.5  # the weight of the CVaR; the mean has 1 - weight
