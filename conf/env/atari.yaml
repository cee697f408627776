_target_: distrl_torch.Atari
game: pong      # or a Gymnasium id, such as PongNoFrameskip-v4
protocol: null  # sticky, or noop, the older papers' protocol. null: the id's own, or else sticky
