# @package _global_
# Atari 100k (Kaiser et al. 2020): 26 games and 400,000 frames, evaluated as in Dopamine.
defaults:
  - override /env: atari

env: {protocol: noop}
steps: 100_000
eval: {episodes: 100}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ++env.game: >-  # `++`, so that env.game on the command line replaces the list
        alien, amidar, assault, asterix, bank_heist, battle_zone, boxing, breakout, chopper_command,
        crazy_climber, demon_attack, freeway, frostbite, gopher, hero, jamesbond, kangaroo, krull,
        kung_fu_master, ms_pacman, pong, private_eye, qbert, road_runner, seaquest, up_n_down
