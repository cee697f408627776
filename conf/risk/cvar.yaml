# Applied independently at each step. For the CVaR of whole episodes, use static_cvar.
_target_: distrl_torch.CVaR
alpha: 0.1
