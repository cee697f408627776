# Overrides of continuous.yaml for algorithm=cem, whose every target scores cem.rounds * cem.samples actions.
update_every: 4
target: {ensemble: mixture, entropy: false}
explore: {noise: 0.2}
network: {hidden: 64, critics: 1}
