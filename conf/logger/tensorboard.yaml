# Mirrors the local files in RUN/tensorboard/.
name: tensorboard
