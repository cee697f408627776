# @package _global_
# Atari-5 (Aitchison, Sweetser and Hutter 2022), with sticky actions. `steps` is the default's or the preset's.
defaults:
  - override /env: atari

env: {protocol: sticky}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ++env.game: >-  # `++`, so that env.game on the command line replaces the list
        battle_zone, double_dunk, name_this_game, phoenix, qbert
