"""The diagnostics in the log."""

import gymnasium
import numpy as np
import pytest
import torch

from tests.support import ScriptedEnv, make_small_agent


class InfoEnv(ScriptedEnv):
    """Episodes of two steps."""

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"time": 100}

    def step(self, action):
        info = {"time": np.float32(self.time + 1), "nested": {"episode": self.episodes}, "name": "a"}
        info |= {"is_success": True} if self.time else {"missing": np.nan, "position": np.ones(2)}
        return *super().step(action)[:4], info


@pytest.mark.parametrize("mode", [None, *gymnasium.vector.AutoresetMode])
def test_log_has_means_of_numeric_info_since_last_row(mode):
    env = gymnasium.vector.SyncVectorEnv([InfoEnv] * 2, autoreset_mode=mode) if mode else InfoEnv
    steps = 12 if mode == gymnasium.vector.AutoresetMode.NEXT_STEP else 8  # two episodes in each environment
    rows = make_small_agent(env, num_envs=2).learn(2 * steps, log_every=steps).history
    assert [{key: value for key, value in row.items() if key.startswith("info")} for row in rows] == [
        {"info/time": 1.5, "info/nested/episode": episode, "info/is_success": 1} for episode in (1.5, 3.5)
    ]


def test_log_has_mean_predicted_value_and_gradient_norm():
    agent = make_small_agent(lambda: ScriptedEnv((100, 300)), optimizer={"max_norm": None})
    trainer, critic, values, norms = agent.learn(200, log_every=200).trainer, agent.state.critic, [], []
    for _ in range(3):
        batch = trainer.replay.sample(16)[1]._replace(
            weight=(torch.arange(16, device=agent.device) < 8).float()
        )
        values.append(critic.predict(batch.observation).mean()[range(8), batch.action[:8]].mean().item())
        trainer.updates.learner.update(batch)
        norms.append(torch.cat([parameter.grad.flatten() for parameter in critic.parameters()]).norm().item())
    metrics = trainer.pop_metrics()
    assert [metrics["predicted_value"], metrics["gradient_norm"]] == pytest.approx(
        [np.mean(values), np.mean(norms)], rel=1e-4
    )
    assert "gradient_norm" not in trainer.pop_metrics()
