"""Start, train, save, load, film and export real environment packages, with no wrapper.

pip install --no-deps --target /tmp/packages minigrid highway-env gym-anytrading popgym flappy-bird-gymnasium
PYTHONPATH=/tmp/packages python benchmarks/packages.py
PYTHONPATH=/tmp/packages python benchmarks/packages.py car_racing --warmup-steps 128
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
import traceback
from pathlib import Path

import gymnasium
import torch

import distrl_torch as drl
from distrl_torch.cli import export, play

MINIGRID_ID, MINIGRID_STEPS, MINIGRID_SCORE = "minigrid:MiniGrid-Empty-5x5-v0", 20_000, 0.9
GRAYSCALE = {
    "type": "GrayscaleObservation",
    "observation_shape": (128, 64),
    "stack_size": 4,
    "weights": [0.2989, 0.587, 0.114],
    "scaling": 1.75,
}


def make_minigrid_image_env(**kwargs):
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make(MINIGRID_ID, **kwargs))


ENVS = {
    "minigrid": MINIGRID_ID,
    "minigrid_image": make_minigrid_image_env,
    "highway": "highway_env:highway-fast-v0",
    "highway_grayscale": drl.Gym("highway_env:highway-fast-v0", {"config": {"observation": GRAYSCALE}}),
    "anytrading": "gym_anytrading:stocks-v0",
    "popgym": "popgym:popgym-CountRecallEasy-v0",
    "flappy_bird": "flappy_bird_gymnasium:FlappyBird-v0",
    "car_racing": drl.Gym("CarRacing-v3", {"continuous": False}),
}


def run_package(name, settings, steps_after_warmup, directory):
    """The table's cells from the stored components to the score. Any failure raises."""
    is_scored = name.startswith("minigrid")
    agent = drl.Agent(ENVS[name], **{} if is_scored else settings)
    weights = next(agent.critic.encoder.parameters())
    initial_weights = weights.clone()
    steps = MINIGRID_STEPS if is_scored else agent.settings.warmup_steps + steps_after_warmup
    agent.learn(steps, progress=False).close()
    assert not torch.equal(weights, initial_weights), "Training did not change the encoder."
    agent.save(path := directory / f"{name}.pt")
    loaded = drl.load(path, trust=True)
    torch.testing.assert_close(loaded.critic.state_dict(), agent.critic.state_dict(), atol=0, rtol=0)
    score = loaded.evaluate(10).returns.mean() if is_scored else None
    assert score is None or score >= MINIGRID_SCORE, f"The score is {score}."
    with contextlib.redirect_stdout(io.StringIO()):
        play.main(path, trust=True, steps=10, seed=0, device="auto")
        export.main(path, trust=True)
    components = ", ".join(
        f"{spec.dtype} {list(spec.frame_shape)}" + f" x {spec.stack_size}" * (spec.stack_size > 1)
        for spec in agent.config.spec.components
    )
    return f"{components} | {agent.steps:,} | {'' if score is None else f'{score:.3f}'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=ENVS, help="default: all")
    parser.add_argument("--steps", type=int, default=256, help="after the warm-up; MiniGrid takes 20,000")
    parser.add_argument("--warmup-steps", type=int, help="default: the family's, which MiniGrid always uses")
    arguments = parser.parse_args()
    settings = {} if arguments.warmup_steps is None else {"warmup_steps": arguments.warmup_steps}
    print("| environment | stored as | steps | score | CPU seconds |\n|---|---|---|---|---|")
    failure_count = 0
    for name in arguments.names or ENVS:
        start_time = time.process_time()
        try:
            with tempfile.TemporaryDirectory() as directory:
                cells = run_package(name, settings, arguments.steps, Path(directory))
        except Exception:
            traceback.print_exc()
            cells, failure_count = "FAILED | |", failure_count + 1
        print(f"| {name} | {cells} | {time.process_time() - start_time:.0f} |", flush=True)
    sys.exit(failure_count)


if __name__ == "__main__":
    main()
