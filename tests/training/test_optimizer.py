import torch

from tests.support import make_small_agent


def test_target_update_flushes_denormal_moments_and_keeps_normal_ones():
    agent = make_small_agent(device="cpu")
    moments = agent.state.optimizer.states[0][1:3]
    for moment in moments:
        moment.view(-1)[:2] = torch.tensor([1e-44, 1e-20])
    agent.trainer.updates.learner.update_targets()
    for moment in moments:
        assert torch.equal(moment.view(-1)[:2], torch.tensor([0, 1e-20]))
