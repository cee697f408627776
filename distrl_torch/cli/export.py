"""`distrl export RUN`."""

from pathlib import Path

import numpy as np
import torch

from ..agent import load
from ..analysis.export import ExportedPolicy, export_onnx
from ..checkpoint import open_atomic
from ..errors import DistRLError, require
from ..policies import ContinuousPolicy, GreedyPolicy
from .common import get_output_path, require_extra


def main(run: Path, trust: bool, named_inputs: bool = False) -> None:
    require_extra("export", "onnx", "onnxruntime", "onnxscript")
    import onnxruntime

    agent = load(run, device="cpu", trust=trust)
    require(not agent.config.policy, "This agent evaluates a fixed policy, so it has none to export.")
    policy = (
        agent.policy
        if isinstance(agent.policy, ContinuousPolicy | GreedyPolicy)
        else GreedyPolicy(agent.critic, agent.config.risk)
    )
    module = ExportedPolicy(
        policy, agent.predictor, agent.state.memory, agent.config.spec, named_inputs, agent.state.context
    )
    model, inputs = export_onnx(module), module.create_example_inputs(3)
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feeds = {name: tensor.numpy() for name, tensor in zip(module.input_names, inputs, strict=True)}
    (scores,) = session.run(["scores"], feeds)
    with torch.no_grad():
        expected = module(*inputs)[1].numpy()
    if not np.allclose(scores, expected, rtol=1e-2, atol=1e-2 * float(agent.critic.normalizer.scale)):
        raise DistRLError("onnxruntime does not reproduce this agent's scores, so nothing was written.")
    with open_atomic(path := get_output_path(run, "policy.onnx")) as file:
        file.write(model)
    print(f"Wrote {path}, and checked it in onnxruntime.")
