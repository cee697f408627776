# @package _global_
# The 57 games with human scores, with sticky actions. `steps` is the default's or the preset's.
defaults:
  - override /env: atari

env: {protocol: sticky}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ++env.game: >-  # `++`, so that env.game on the command line replaces the list
        alien, amidar, assault, asterix, asteroids, atlantis, bank_heist, battle_zone, beam_rider, berzerk,
        bowling, boxing, breakout, centipede, chopper_command, crazy_climber, defender, demon_attack,
        double_dunk, enduro, fishing_derby, freeway, frostbite, gopher, gravitar, hero, ice_hockey, jamesbond,
        kangaroo, krull, kung_fu_master, montezuma_revenge, ms_pacman, name_this_game, phoenix, pitfall, pong,
        private_eye, qbert, riverraid, road_runner, robotank, seaquest, skiing, solaris, space_invaders,
        star_gunner, surround, tennis, time_pilot, tutankham, up_n_down, venture, video_pinball,
        wizard_of_wor, yars_revenge, zaxxon
