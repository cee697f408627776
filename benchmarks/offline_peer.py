"""Offline control and off-policy evaluation beside d3rlpy, on the same logs and at the same update count.

    python benchmarks/offline_peer.py scores [--tasks cartpole] [--qualities mixed] [--updates 10000]
    python benchmarks/offline_peer.py speed

d3rlpy pins another Gymnasium, so install it with `--no-deps`. Its discrete CQL, TD3+BC and FQE keep their
defaults, with standardized observations. Both libraries estimate the value of d3rlpy's policy, in units of
the logged returns' standard deviation, or of 1 if that is larger. `mixed` logs have three levels of noise,
and `narrow` logs have little.
"""

import argparse
import contextlib
import io
import time

import d3rlpy
import gymnasium
import numpy as np
import torch
import yaml
from gymnasium.envs.box2d.lunar_lander import heuristic

import distrl_torch as drl

GAMMA, EVALUATION_EPISODES = 0.99, 30
EPSILONS = {"mixed": (0.2, 0.5, 0.9), "narrow": (0.05,)}


def balance_pole(observation):
    """It ignores the cart, which drifts."""
    return int(observation[2] + 0.05 * observation[3] > 0)


def swing_pendulum(observation):
    cosine, sine, velocity = observation
    energy = velocity**2 / 2 + 15 * (cosine - 1)
    torque = -10 * np.arctan2(sine, cosine) - 2 * velocity if cosine > 0.85 else -0.05 * energy * velocity
    return np.clip([torque], -2, 2).astype(np.float32)


def land_module(observation):
    return heuristic(LANDER, observation)


LANDER = gymnasium.make("LunarLander-v3")
TASKS = {  # the id, the logging policy and the number of logged episodes
    "cartpole": ("CartPole-v1", balance_pole, 300),
    "lunar_lander": ("LunarLander-v3", land_module, 300),
    "pendulum": ("Pendulum-v1", swing_pendulum, 150),
}


def run_episodes(env_id, policy, epsilons, count, seed):
    """Transitions, and each episode's score and discounted return."""
    env, rng, rows, results = gymnasium.make(env_id), np.random.default_rng(seed), [], []
    env.action_space.seed(seed)
    for episode in range(count):
        (observation, _), rewards, is_done = env.reset(seed=10_000 * seed + episode), [], False
        while not is_done:
            is_random = rng.random() < epsilons[episode % len(epsilons)]
            action = env.action_space.sample() if is_random else policy(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, terminated, truncated and not terminated, following))
            observation, rewards, is_done = following, [*rewards, reward], terminated or truncated
        results.append((sum(rewards), np.polyval(rewards[::-1], GAMMA)))
    return [np.array(column) for column in zip(*rows, strict=True)], np.array(results)


def build_datasets(task, quality, seed):
    env_id, policy, count = TASKS[task]
    columns, results = run_episodes(env_id, policy, EPSILONS[quality], count, seed)
    dataset = drl.Dataset.from_arrays(*columns, action_space=gymnasium.make(env_id).action_space)
    return dataset, d3rlpy.dataset.MDPDataset(*columns[:5]), results


def build_peer(dataset, **options):
    options["observation_scaler"] = d3rlpy.preprocessing.StandardObservationScaler()
    if isinstance(dataset.action_space, gymnasium.spaces.Discrete):
        return d3rlpy.algos.DiscreteCQLConfig(**options).create("cpu")
    action_scaler = d3rlpy.preprocessing.MinMaxActionScaler()
    return d3rlpy.algos.TD3PlusBCConfig(action_scaler=action_scaler, **options).create("cpu")


def fit_peer(algorithm, logs, updates):
    adapter = d3rlpy.logging.NoopAdapterFactory()
    algorithm.fit(logs, updates, updates, logger_adapter=adapter, show_progress=False)


def estimate_with_peer(peer, dataset, logs, updates):
    scalers = {"observation_scaler": peer.observation_scaler, "action_scaler": peer.action_scaler}
    is_discrete = isinstance(dataset.action_space, gymnasium.spaces.Discrete)
    fqe = (d3rlpy.ope.DiscreteFQE if is_discrete else d3rlpy.ope.FQE)(
        peer, d3rlpy.ope.FQEConfig(**scalers), "cpu"
    )
    fit_peer(fqe, logs, updates)
    starts = np.array([episode.observations[0] for episode in logs.episodes])
    return fqe.predict_value(starts, peer.predict(starts)).mean()


def compare_scores(task, quality, arguments):
    overrides = {key: yaml.safe_load(value) for key, value in (item.split("=") for item in arguments.set)}
    dataset, logs, logged = build_datasets(task, quality, arguments.seed)

    def evaluate(policy):
        return run_episodes(TASKS[task][0], policy, [0], EVALUATION_EPISODES, arguments.seed + 1)[1].mean(0)

    agent = drl.Agent(dataset, seed=arguments.seed, **overrides).learn(arguments.updates, progress=False)
    row = f"| {task} | {quality} | {logged[:, 0].mean():.0f} | {evaluate(agent.act)[0]:.0f} |"
    if arguments.no_peer:
        return row
    fit_peer(peer := build_peer(dataset), logs, arguments.updates)
    observations = dataset.observations
    table = dict(zip(map(bytes, observations), peer.predict(observations), strict=True))
    (score, truth), unit = (
        evaluate(lambda observation: peer.predict(observation[None])[0]),
        max(logged[:, 1].std(), 1),
    )
    try:
        estimate = drl.evaluate_offline(dataset, lambda observation: table[bytes(observation)], GAMMA)
        error = f"{(float(estimate.returns.mean()) - truth) / unit:+.2f}"
    except drl.CoverageError:
        error = "refused"
    peer_error = (estimate_with_peer(peer, dataset, logs, arguments.updates) - truth) / unit
    return f"{row} {score:.0f} | {error} | {peer_error:+.2f} |"


def compare_speed(task, quality, arguments):
    """The same networks, quantile count, batch size and losses."""
    dataset, logs, _ = build_datasets(task, quality, arguments.seed)
    quantiles = {"q_func_factory": d3rlpy.models.QRQFunctionFactory(n_quantiles=32)}
    head, peer = drl.Quantiles(32, huber=1, spacing="even"), build_peer(dataset, **quantiles)
    if task == "pendulum":
        settings = {
            "batch_size": 256,
            "actor": {"hidden": 256, "temperature": 0},
            "network.layer_norm": False,
        }
    else:
        settings = {
            "preset": "cql",
            "encoder": drl.MLP(256, 1, False),
            "network.hidden": 256,
            "target.double": True,
        }
    agent, seconds = drl.Agent(dataset, head, **settings), []
    for _ in range(4):
        for learn in (agent.learn, lambda updates: fit_peer(peer, logs, updates)):
            start_time = time.process_time()
            learn(400)
            seconds.append(time.process_time() - start_time)
    ours, theirs = 400 / np.median(np.reshape(seconds[2:], (-1, 2)), 0)
    return f"| {task} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["scores", "speed"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--qualities", nargs="+", default=list(EPSILONS), choices=EPSILONS)
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    d3rlpy.seed(arguments.seed)
    if is_speed := arguments.check == "speed":
        print("| task | updates/s | d3rlpy | ratio |\n|" + "---|" * 4)
    else:
        print(
            "| task | logs | logged score | ours | d3rlpy | our estimate's error | its FQE's |\n|"
            + "---|" * 7
        )
    for task in arguments.tasks:
        for quality in ["mixed"] if is_speed else arguments.qualities:
            with contextlib.redirect_stdout(io.StringIO()):  # d3rlpy logs to it
                row = (compare_speed if is_speed else compare_scores)(task, quality, arguments)
            print(row, flush=True)


if __name__ == "__main__":
    main()
