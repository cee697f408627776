"""Random-shift augmentation."""

import torch
from torch.nn.functional import pad

from distrl_torch.losses.augmentation import random_shift
from tests.support import make_image_env, make_small_agent


def test_random_shift_crops_odd_rows_from_padded_images():
    frames = torch.randint(255, (200, 2, 1, 6, 7), dtype=torch.uint8)
    padded = pad(frames[:, :, 0], (1, 1, 1, 1), mode="replicate")
    crops = torch.stack([padded[..., y : y + 6, x : x + 7] for y in range(3) for x in range(3)])
    matches = (crops == random_shift(frames, 1)[:, :, 0]).flatten(2).all(2)
    assert matches.any(0).all()
    assert matches[4, ::2].all()
    assert matches[:, 1::2].any(1).all()


def test_random_shift_applies_to_loss_inputs_and_not_to_targets():
    agent = make_small_agent(make_image_env, n_step=1, network={"shift": 3}).learn(80)
    (_, batch), inputs = agent.trainer.replay.sample(16), []
    for critic in (agent.critic, agent.state.target_critic):
        critic.preprocessor.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    agent.trainer.updates.learner.update(batch)
    selection_input, target_input, loss_input = inputs
    assert torch.equal(selection_input, batch.next_observation["frames"][:, 0])
    assert torch.equal(target_input, batch.next_observation["frames"][:, 0])
    assert not torch.equal(loss_input, batch.observation["frames"])
