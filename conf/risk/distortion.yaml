_target_: distrl_torch.Distortion
function:
  _import_: torch.sqrt  # any importable function of a tensor
