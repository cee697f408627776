"""Static CVaR's stock against hand arithmetic, at a discount of 0.5."""

import numpy as np
import pytest
import torch

import distrl_torch as drl
from distrl_torch.memory import StockMemory
from distrl_torch.policies import ConstantPolicy
from distrl_torch.specs import Batch
from distrl_torch.training.actor import Actor
from tests.support import assert_close


def make_memory(alpha=0.5, initial_stock=3.0):
    memory = StockMemory(alpha, gamma=0.5, sample_size=4)
    memory.set_return_range(-10, 10)
    memory.initial_stock.fill_(initial_stock)
    return memory


def test_stock_subtracts_reward_divides_by_gamma_and_is_clamped():
    state = make_memory().advance_state(
        {"stock": torch.tensor([3.0, 3, 8, -8])}, torch.tensor([1.0, 4, 0, 0])
    )
    assert_close(state["stock"], [4, -2, 10, -10])


def test_actor_resets_stock_at_termination_and_truncation():
    actor = Actor(ConstantPolicy(), make_memory(), count=4)
    terminated, done = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]]).bool()  # the second is a lost life
    actor.update_memory({}, torch.ones(4), terminated, done)
    assert_close(actor.memory_state["stock"], [4, 3, 3, 3])
    actor.update_memory({}, torch.ones(4), torch.zeros(4).bool(), torch.zeros(4).bool())
    assert_close(actor.memory_state["stock"], [6, 4, 4, 4])


def test_only_training_episodes_start_from_random_stocks():
    memory = make_memory()
    assert (memory.create_state(100)["stock"] == 3).all()
    stocks = memory.create_state(50_000, explore=True)["stock"]
    assert_close(stocks[stocks != 3].histc(4, -10, 10) / len(stocks), [0.3 / 4] * 4, atol=0.005)


def test_relabeled_stocks_are_uniform_and_follow_the_rewards():
    """The rewards are 1, 2 and 4, and the third step terminates."""
    count = 20_000
    reward, discount = torch.tensor([[1.0, 2, 3], [0.5, 0.25, 0]])[:, None].expand(2, count, 3)
    batch = make_memory().relabel_batch(Batch({}, None, reward, discount, {}, None, torch.ones(count)))
    stock, next_stock = batch.observation["stock"], batch.next_observation["stock"]
    assert_close(stock.histc(4, -10, 10) / count, [0.25] * 4, atol=0.01)
    after_one_step = (stock - 1) / 0.5
    assert_close(next_stock[:, 0], after_one_step.clamp(-10, 10), atol=1e-5)
    assert_close(next_stock[:, 1], ((after_one_step - 2) / 0.5).clamp(-10, 10), atol=1e-5)
    assert (next_stock[:, 2].abs() <= 10).all()


@pytest.mark.parametrize(("alpha", "expected"), [(0.25, -4), (0.4, -1), (0.6, 2), (0.95, 5)])
def test_initial_stock_is_the_quantile_of_returns_pooled_over_initial_observations(alpha, expected):
    """Initial observation 0 has frequency 3/4 and returns -4 or 2. Observation 3 returns -1 or 5."""
    memory = make_memory(alpha)
    frames = np.array([0, 0, 3, 0, 9], np.float32).reshape(5, 1, 1)
    observation, done = {"frames": frames, "action_mask": np.ones((5, 2), bool)}, frames.ravel() != 9
    memory.add_initial_observations(observation, done)
    memory.optimize_initial_state(lambda batch: drl.Atoms.of(batch["frames"][:, 0] + torch.tensor([-4, 2])))
    assert_close(memory.initial_stock, expected, atol=0.15)  # the resolution of the search
