import gymnasium
import numpy as np
import pytest

import distrl_torch as drl
from tests.support import HEADS, assert_close, call_distrl, make_small_agent

onnxruntime = pytest.importorskip("onnxruntime")

RISKS = {
    "categorical": "cvar",
    "expectile": "wang",
    "fqf": "var",
    "iqn": "entropic",
    "mmd": "expectile",
    "moment": "mean_variance",
}
CASES = [("CartPole-v1", head, RISKS.get(head, "mean")) for head in HEADS]
CASES += [
    ("Blackjack-v1", "quantile", "static_cvar"),
    ("FrozenLake-v1", "quantile", "evar"),
    (drl.MinAtar("breakout"), "moment", "cpw"),
]


@pytest.mark.parametrize(("env", "head", "risk"), CASES, ids=str)
def test_exported_actions_match_agent(env, head, risk, tmp_path):
    agent = make_small_agent(env, head, risk=risk, optimizer={"lr": 0.03})
    agent.learn(800)  # so that no actions are tied
    agent.save(tmp_path / "agent.pt")
    call_distrl("export", tmp_path / "agent.pt")
    session = onnxruntime.InferenceSession(tmp_path / "agent.policy.onnx", providers=["CPUExecutionProvider"])

    rollout_env = gymnasium.wrappers.Autoreset(agent.config.env.get_constructor()())
    rollout_env.reset(seed=0)
    rollout_env.action_space.seed(0)
    observations = [rollout_env.step(rollout_env.action_space.sample())[0] for _ in range(100)]
    inputs = {"obs": np.array(observations, np.float32 if isinstance(observations[0], tuple) else None)}
    if start := session.get_modelmeta().custom_metadata_map.get("stock_start"):
        inputs["stock"] = np.full(100, float(start), np.float32)
    expected = [(agent.reset(), agent.act(obs))[1] for obs in observations]

    actions, means = session.run(["action", "mean"], inputs)
    unbatched_actions = [
        session.run(["action"], {name: rows[i : i + 1] for name, rows in inputs.items()})[0][0]
        for i in range(100)
    ]
    assert actions.tolist() == unbatched_actions == expected
    assert_close(means[-1], agent.returns(observations[-1]).mean(), atol=1e-4)


def test_exported_atari_means_match_agent(tmp_path):
    agent = make_small_agent("ALE/Pong-v5")
    obs = np.random.default_rng(0).integers(256, size=(4, 84, 84), dtype=np.uint8)
    agent.save(tmp_path / "agent.pt")
    call_distrl("export", tmp_path / "agent.pt")
    session = onnxruntime.InferenceSession(tmp_path / "agent.policy.onnx", providers=["CPUExecutionProvider"])
    assert_close(session.run(["mean"], {"obs": obs[None]})[0][0], agent.returns(obs).mean(), atol=1e-4)
