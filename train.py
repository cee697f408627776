"""`distrl train`, from a checkout."""

from distrl_torch.cli import train

if __name__ == "__main__":
    train()
