name: history
length: 4  # observations, including the current one
