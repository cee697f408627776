"""Numerical checks of a sketch's properties on random distributions."""

from dataclasses import dataclass

import torch

from ..distributions import Atoms, Distribution, bellman
from ..sketches import Sketch

ERROR_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Check:
    """The maximum errors over all trials. A large error is a counterexample; a small one is not a proof."""

    closure_error: float
    mean_error: float

    @property
    def bellman_closed(self) -> bool:
        return self.closure_error < ERROR_TOLERANCE

    @property
    def mean_preserving(self) -> bool:
        return self.mean_error < ERROR_TOLERANCE


def check_sketch(
    sketch: Sketch, low: float = -1.0, high: float = 1.0, *, trials: int = 200, seed: int = 0
) -> Check:
    """Check Bellman closedness and mean preservation on random returns in `[low, high]`.

    A sketch with an exact imputation is Bellman closed if projecting the next-state distributions
    first does not change the projected backup (proposition 8.17).
    """
    generator = torch.Generator().manual_seed(seed)

    def sample_uniform(*shape: int) -> torch.Tensor:
        return torch.rand(trials, *shape, dtype=torch.float64, generator=generator)

    next_returns = Atoms(low + (high - low) * sample_uniform(3, 12), (3 * sample_uniform(3, 12)).softmax(-1))
    discount, weights = sample_uniform(1), (3 * sample_uniform(3)).softmax(-1)
    reward = (1 - discount) * (low + (high - low) * sample_uniform(3))
    imputed = sketch.impute(sketch.project(next_returns))

    def project_backup(returns: Distribution) -> torch.Tensor:
        return sketch.project(bellman(returns, reward, discount).mix(weights))

    expected = project_backup(next_returns)
    error = (project_backup(imputed) - expected).abs().max() / expected.abs().max().clamp_min(1e-300)
    return Check(float(error), float((imputed.mean() - next_returns.mean()).abs().max()) / (high - low))
