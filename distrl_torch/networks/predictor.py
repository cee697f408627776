"""The predictor's network: a copy of a critic, with one more output."""

import copy

import torch
from torch import Tensor

from ..sketches import MMD, Categorical, Expectiles, Moments, Quantiles, Sketch
from ..sketches.anchored import Anchored
from ..sketches.scaled import Scaled
from ..specs import Observation
from .critic import Critic
from .heads import Head


def is_scalable(sketch: Sketch) -> bool:
    """False for the mean alone, for implicit quantiles, for users' sketches, and for fixed reward units."""
    sketch = sketch.inner if isinstance(sketch, Anchored) else sketch
    return (
        type(sketch) in (Quantiles, Categorical, Expectiles, Moments, MMD)
        and sketch.size > 1
        and sketch.scale_free
    )


@torch.no_grad()
def copy_as_predictor(critic: Critic) -> Critic:
    """It predicts what `critic` does, which may itself be a predictor."""
    predictor = copy.deepcopy(critic).requires_grad_(False).eval()
    if is_scalable(critic.sketch):
        predictor.sketch = Scaled(critic.sketch)
        predictor.head.append_output()
    return predictor


def build_stored_predictor(critic: Critic, tensors: dict[str, Tensor]) -> Critic:
    """A network that can load `tensors`. Format 2 allows a predictor without the gain's output."""
    has_gain = any(tensors[name].shape != tensor.shape for name, tensor in critic.named_parameters())
    return copy_as_predictor(critic) if has_gain else copy.deepcopy(critic).eval()


@torch.no_grad()
def reset_inactive_units(predictor: Critic, observation: Observation) -> None:
    """Other sketches may transform the features before the head, so their networks are left unchanged."""
    if not isinstance(predictor.sketch, Scaled):
        return
    features = predictor.compute_features(observation)
    for module in predictor.head.modules():
        if isinstance(module, Head):
            module.reset_inactive_units(features)
