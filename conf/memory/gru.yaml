name: gru
size: 64     # units
length: 16   # consecutive transitions in each window of a batch
burn_in: 16  # earlier steps that each window also unrolls, without a loss
