# docker compose -f docker/compose.yaml run --rm distrl train env=atari env.game=pong
services:
  distrl:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true  # forwards SIGTERM, so that a stopped run saves and exits
    stop_grace_period: 1m
    environment: [WANDB_API_KEY, WANDB_MODE]
    volumes: [runs:/home/distrl/runs]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  runs:
