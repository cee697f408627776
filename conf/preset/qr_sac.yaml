# @package _global_
# QR-SAC (Wurman et al. 2022). Source: nnabla-rl. GT Sophy itself has 7-step returns and a fixed temperature.
defaults:
  - shared/sac
  - _self_
  - override /head: paper/qr_sac

label: qr_sac
target: {ensemble: min}
