# The groups of config.yaml without any value. The overrides that are composed over it show which keys a command gives.
defaults:
  - _self_
  - env: null
  - head: null
  - risk: null
  - encoder: null
  - logger: null
  - preset: null
