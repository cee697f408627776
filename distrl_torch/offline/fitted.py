"""Distributional fitted Q evaluation (Le, Voloshin and Yue 2019), by an ensemble that bootstraps episodes."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..distributions import Atoms, Distribution, bellman
from ..errors import DivergenceError
from ..losses import LossResult
from ..memory import Memory
from ..networks import Architecture, ContinuousCritic, Flatten
from ..networks.branches import choose_default_encoder
from ..sketches import Categorical, Quantiles, Sketch
from ..sketches.anchored import Anchored
from ..specs import Batch, Observation, map_arrays
from ..training.learner import Learner, ModulePair, Objective
from ..training.on_policy import OnPolicyReturns, RecordedPolicy
from ..training.optimizer import Adam
from ..training.prediction import get_rate_fraction
from ..training.return_range import MARGIN
from .rows import CHUNK_ROWS, PolicyRows

SKETCHES = Anchored(Quantiles(32)), Anchored(Categorical(151))
"""With few samples, quantiles shorten the tails and a grid blurs them. The replicates span both errors."""
MEMBER_COUNT = 5
ARCHITECTURE = Architecture(hidden_size=64, layer_norm=True, depth=2, member_count=MEMBER_COUNT)
BATCH_SIZE = 128
LEARNING_RATE = 3e-3
TARGET_BLEND = 0.2
TAIL_PROBABILITY = 0.01
"""The fraction of the logged returns beyond each end of the range. A wider one would coarsen the grid."""
MAX_STARTS = 4096


def predict_outputs(critic: ContinuousCritic, observation: Observation, action: Tensor) -> Tensor:
    """`[B, M, N]`. Discrete actions are one-hot encoded, so that one kind of critic serves both."""
    if not action.is_floating_point():
        action = torch.nn.functional.one_hot(action, critic.action_size).float()
    return critic.compute_outputs(critic(observation), action)


@dataclass(frozen=True)
class BootstrapLoss:
    """Each member has its own targets, and its own weight for each episode: `weights` is `[episodes, M]`."""

    critic: ContinuousCritic
    target_critic: ContinuousCritic
    weights: Tensor

    def compute_targets(self, batch: Batch) -> Distribution:
        observation = map_arrays(lambda array: array[:, 0], batch.next_observation)
        outputs = predict_outputs(self.target_critic, observation, observation["policy_action"])
        returns = bellman(self.target_critic.to_member_distributions(outputs), batch.reward, batch.discount)
        return self.critic.sketch.prepare_target(self.critic.normalizer.normalize(returns))

    def __call__(self, batch: Batch, targets: Distribution) -> LossResult:
        outputs = predict_outputs(self.critic, batch.observation, batch.action)
        losses = (self.critic.sketch.loss(outputs, targets) * self.weights[batch.observation["episode"]]).sum(
            1
        )
        return LossResult(losses, losses.detach(), losses.detach())


def build_critic(
    rows: PolicyRows, sketch: Sketch, rng: np.random.Generator, device: torch.device
) -> ContinuousCritic:
    """Its outputs are normalized to the range of the logged returns."""
    main, shape = rows.components[0], rows.spec.action.encoding[0] or (rows.spec.action.count,)
    encoder = choose_default_encoder(main) if main.is_image else Flatten()
    critic = ContinuousCritic(rows.components, shape[0], encoder, sketch, ARCHITECTURE).to(device)
    critic.update_statistics(rows.read_observations(rng.integers(rows.count, size=CHUNK_ROWS), device))
    returns, all_returns = np.zeros(len(rows.starts)), []
    for step in range(rows.lengths.max()):
        is_running = rows.lengths > step
        rewards = rows.columns["reward"][(rows.starts + rows.lengths - step)[is_running]]
        returns[is_running] = rewards + rows.gamma * returns[is_running]
        all_returns.append(returns[is_running])
    samples = np.concatenate(all_returns)
    low, high = np.quantile(samples, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY]).tolist()
    low, high = (low, high) if low < high else (samples.min(), samples.max())
    margin = MARGIN * max(high - low, 1e-3 * abs(low), 1e-12)
    critic.normalizer.set_range(low - margin, high + margin)
    return critic


def estimate_by_fitting(
    rows: PolicyRows, update_count: int, rng: np.random.Generator, device: torch.device
) -> tuple[Atoms, list[Atoms]]:
    """The mixture of each sketch's estimate, and the estimates of all members."""
    returns = OnPolicyReturns(rows.replay, rows.count, RecordedPolicy(), Memory())
    results = [
        fit_ensemble(rows, build_critic(rows, sketch, rng, device), returns, update_count, rng)
        for sketch in SKETCHES
    ]
    values = torch.cat([estimate.values for estimate, _ in results])
    probs = torch.cat([estimate.probs for estimate, _ in results]) / len(results)
    return Atoms(values, probs), [member for _, members in results for member in members]


def fit_ensemble(
    rows: PolicyRows,
    critic: ContinuousCritic,
    returns: OnPolicyReturns,
    update_count: int,
    rng: np.random.Generator,
) -> tuple[Atoms, list[Atoms]]:
    """The estimate from the members' mean outputs, and each member's own."""
    device = critic.normalizer.scale.device
    target_critic = copy.deepcopy(critic).requires_grad_(False)
    weights = rng.exponential(size=(len(rows.starts), MEMBER_COUNT))
    # Each episode has the same total weight, so the members' mean has no noise from the bootstrap.
    episode_weights = torch.tensor(
        weights / weights.mean(1, keepdims=True), dtype=torch.float32, device=device
    )
    optimizer, loss_sum = Adam(list(critic.parameters()), 1e-8, None), torch.zeros((), device=device)
    objective = Objective(BootstrapLoss(critic, target_critic, episode_weights), optimizer)
    pair = ModulePair(critic, target_critic)
    learner = Learner([objective], [pair], TARGET_BLEND, lambda batch: batch, BATCH_SIZE, loss_sum)
    with torch.enable_grad():
        for update in range(update_count):
            optimizer.learning_rate.fill_(LEARNING_RATE * get_rate_fraction(update, update_count))
            learner.update(map_arrays(lambda array: array.to(device), returns.sample(BATCH_SIZE)))
    if not loss_sum.isfinite():
        raise DivergenceError("Off-policy evaluation diverged: the dataset may not cover this policy.")

    episodes = torch.from_numpy(rng.permutation(len(rows.starts))[:MAX_STARTS])
    chunks = (
        rows.read_observations(rows.starts[chunk.numpy()], device) for chunk in episodes.split(CHUNK_ROWS)
    )
    outputs = torch.cat([predict_outputs(target_critic, chunk, chunk["policy_action"]) for chunk in chunks])

    def pool_starts(outputs: Tensor, weights: Tensor) -> Atoms:
        atoms = target_critic.to_member_distributions(outputs).atoms()
        return Atoms(atoms.values.cpu().double(), atoms.probs.cpu().double()).mix(
            (weights / weights.sum()).cpu().double()
        )

    replicates = [
        pool_starts(outputs[:, index], episode_weights[episodes, index]) for index in range(MEMBER_COUNT)
    ]
    return pool_starts(outputs.mean(1), torch.ones(len(episodes))), replicates
