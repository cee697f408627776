# Nguyen-Tang, Gupta and Venkatesh 2021.
_target_: distrl_torch.MMD
size: 200
bandwidths: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
