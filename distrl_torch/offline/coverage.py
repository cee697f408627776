"""How much of a policy a dataset covers."""

import math

import numpy as np
import torch

from ..errors import CoverageError, require
from ..networks.preprocessing import build_preprocessor
from .rows import CHUNK_ROWS, PolicyRows

MIN_DISCOUNT = 1e-3
"""A rollout ends once its later rewards weigh this little."""
MAX_LENGTH_RATIO = 20
"""The longest rollout without discounting, relative to the longest logged episode."""
MIN_STEP_COVERAGE, MIN_WORST_STEP_COVERAGE = 0.95, 0.75
MAX_TRANSITIONS, MAX_DIMENSIONS = 50_000, 16
ROLLOUT_COUNT, MAX_ROLLOUT_STEPS = 64, 300
NEIGHBOR_COUNT = 256
MAX_EXTRA_DISTANCE = 1.0
"""How much farther than the nearest logged state a neighbor may be, in standard deviations."""
MAX_ACTION_DISTANCE = 0.2
"""The root mean square distance, in half ranges, within which two continuous actions are similar."""


def count_rollout_steps(rows: PolicyRows) -> int:
    if rows.gamma == 1:
        return MAX_LENGTH_RATIO * int(rows.lengths.max())
    return math.ceil(math.log(MIN_DISCOUNT) / math.log(max(rows.gamma, MIN_DISCOUNT)))


def require_coverage(coverage: float, minimum: float, description: str) -> None:
    if coverage < minimum:
        raise CoverageError(
            f"The dataset does not cover this policy: only {coverage:.1%} of its {description}, and an "
            f"estimate needs {minimum:.0%}. Log more varied actions, or evaluate a policy nearer to the logs."
        )


def require_terminations(remaining_weight: float, rows: PolicyRows) -> None:
    require(
        rows.gamma < 1 or remaining_weight < 0.01,
        "With gamma=1, the return is defined only if the policy's episodes terminate, and in this dataset "
        "they are truncated or never end. Pass a gamma below 1.",
    )


@torch.no_grad()
def embed_rows(rows: PolicyRows, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standardized observations, each component randomly projected to at most `MAX_DIMENSIONS`."""
    parts, host = [], torch.device("cpu")
    for spec in rows.components:
        preprocessor = build_preprocessor(spec)
        preprocessor.update_statistics(
            rows.read_observations(rng.choice(indices, CHUNK_ROWS), host)[spec.name]
        )
        size = math.prod(preprocessor.output_shape)
        projection = (
            torch.eye(size) if size <= MAX_DIMENSIONS else torch.randn(size, MAX_DIMENSIONS) / size**0.5
        )
        chunks = (
            rows.read_observations(chunk, host)[spec.name]
            for chunk in torch.tensor(indices).split(CHUNK_ROWS)
        )
        parts.append(torch.cat([preprocessor(chunk).flatten(1) @ projection for chunk in chunks]))
    return torch.cat(parts, 1).numpy()


def measure_coverage(rows: PolicyRows, rng: np.random.Generator) -> float:
    """The discounted fraction of the policy's steps whose action was logged in a nearby state.

    Each rollout continues from where the nearest such transition led (Fonteneau et al. 2013). It raises if
    the coverage is too low overall, or at any one step.
    """
    from scipy.spatial import KDTree

    columns, starts = rows.columns, rng.choice(rows.starts, ROLLOUT_COUNT)
    transitions = rng.permutation(np.flatnonzero(~columns["first"]))[:MAX_TRANSITIONS]
    features = embed_rows(rows, np.concatenate([transitions - 1, transitions, starts]), rng)
    sources, destinations, points = np.split(features, [len(transitions), 2 * len(transitions)])
    tree, neighbor_count = KDTree(sources), min(NEIGHBOR_COUNT, len(transitions) // 10 + 1)
    current, missed, total = starts, [], []
    for step in range(min(count_rollout_steps(rows), MAX_ROLLOUT_STEPS)):
        distances, neighbors = tree.query(points, range(1, neighbor_count + 1))
        differences = columns["action"][transitions[neighbors]] - columns["policy_action"][current, None]
        is_similar = np.square(differences.reshape(*neighbors.shape, -1)).mean(-1) <= MAX_ACTION_DISTANCE**2
        is_similar &= distances <= distances[:, :1] + MAX_EXTRA_DISTANCE
        missed.append(rows.gamma**step * np.sum(~is_similar.any(1)))
        total.append(rows.gamma**step * len(current))
        chosen = neighbors[np.arange(len(current)), is_similar.argmax(1)]
        chosen = chosen[~columns["terminated"][transitions[chosen]]]
        current, points = transitions[chosen], destinations[chosen]
        if not len(current):
            break
    coverage, description = 1 - sum(missed) / sum(total), "take an action that was logged in a nearby state"
    require_coverage(coverage, MIN_STEP_COVERAGE, f"steps {description}")
    worst = int(np.argmax(missed))
    require_coverage(
        1 - missed[worst] / ROLLOUT_COUNT,
        MIN_WORST_STEP_COVERAGE,
        f"episodes, at step {worst}, {description}",
    )
    return float(coverage)
