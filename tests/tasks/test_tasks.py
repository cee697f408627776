import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from distrl_torch import tabular
from distrl_torch.config.defaults import list_options
from distrl_torch.tasks import finite
from tests.support import assert_close, assert_learn_updates_every_parameter, load_component, make_small_agent

TASKS = [
    name
    for name in list_options("env")
    if name not in ("atari", "gym", "minatar", "cartpole", "hanabi", "open_spiel")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TASKS)
def test_task_passes_env_checker(name):
    check_env(gymnasium.make(load_component("env", name).id).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("name", TASKS)
def test_task_trains(name):
    agent = make_small_agent(load_component("env", name), risk="static_cvar")
    assert_learn_updates_every_parameter(agent, 160)
    assert agent.state.counters.updates == 96 / agent.settings.update_every


def sample_returns(env_id, policy, episodes=3000):
    env, returns = gymnasium.make(env_id), np.zeros(episodes)
    for episode in range(episodes):
        (obs, _), terminated = env.reset(seed=episode), False
        while not terminated:
            obs, reward, terminated, _, _ = env.step(policy(obs))
            returns[episode] += reward
    return returns


def test_put_held_to_expiry_matches_black_formula():
    # exp(-0.3) N(-d1) and N(-d2), with d1 = -0.85 and d2 = -1.15
    assert_close(
        sample_returns("distrl/AmericanPut-v0", lambda obs: 0).mean(), 0.87493 - 0.74082 * 0.80234, atol=0.01
    )


def test_buy_and_hold_matches_ornstein_uhlenbeck_moments():
    returns = sample_returns("distrl/Trading-v0", lambda obs: 15 if obs[0] == 0 else 10)
    assert_close([returns.mean(), returns.var()], [-0.505, (1 - np.exp(-4)) / 4], atol=0.02)


def test_deterministic_cliff_value_matches_shortest_path():
    solution = tabular.control(finite.cliff(1.0, slip=0, step_cost=0.1), tabular.Cumulants(1))
    assert_close(solution.returns.mean()[18].max(), 1 - 6 * 0.1)
