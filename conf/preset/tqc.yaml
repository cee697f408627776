# @package _global_
# Truncated quantile critics (Kuznetsov, Shvechikov, Grishin and Vetrov 2020).
# Source: SB3-contrib, with RL Zoo's warm-up for MuJoCo. The paper has 5 critics of 3x512.
defaults:
  - shared/sac
  - _self_
  - override /head: paper/tqc

label: tqc
target: {ensemble: truncated, truncation: 0.08}  # 2 of each critic's 25 quantiles
