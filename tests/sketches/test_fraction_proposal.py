import torch

import distrl_torch as drl
from tests.support import assert_close


def test_fqf_fractions_learn_at_stated_rate_despite_large_adam_eps():
    """One Adam step moves each weight by `lr`, so each logit moves by `proposal_rate * lr` per feature."""
    sketch, rate, lr = drl.FQF(2, spacing="even", proposal_rate=5e-5), 5e-5, 1000.0
    readout, features = sketch.build_readout(1), torch.ones(1, 1)

    def compute_outputs():
        return readout(features, lambda embedded: embedded.unsqueeze(-1))[0, 0]

    optimizer = torch.optim.Adam([readout.proposal], lr, eps=3.125e-4)
    compute_outputs()[2].backward()  # the probability of the first bin
    optimizer.step()
    assert_close(compute_outputs()[2].logit(), -2 * rate * lr, rtol=0.01)
