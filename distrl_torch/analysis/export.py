"""The policy as ONNX, from the raw observation to the action, including the risk measure."""

import logging
import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..envs import EnvSpec
from ..memory import Context, Memory, StockMemory
from ..networks import Critic
from ..policies import ContinuousPolicy, GreedyPolicy
from ..specs import Observation
from ..tensor_envs import TensorCodec


class ExportedPolicy(nn.Module):
    """Observation encoding, the policy and action decoding, as batched tensor operations.

    With `named_inputs`, each array of a Dict or Tuple is an input, `obs.KEY`. Otherwise they are one row of
    float32, `obs`, unless that would not hold them: an image, a text, or a feature that needs float64.
    """

    def __init__(
        self,
        policy: GreedyPolicy | ContinuousPolicy,
        predictor: Critic,
        memory: Memory,
        spec: EnvSpec,
        named_inputs: bool = False,
        context: Context | None = None,
    ) -> None:
        super().__init__()
        self.policy, self.critic, self.memory, self.spec = policy, policy.critic, memory, spec
        self.predictor, self.context = predictor, context or Context()
        self.context_names = list(self.context.create_state(1))
        origin = getattr(self.critic.preprocessor, "origin", None)
        named_inputs = (
            named_inputs
            or bool(spec.other_components)
            or any(array.is_text and array.path for array in spec.arrays)
            or (origin is not None and bool(origin.any()))
        )
        self.is_flat = len(spec.arrays) > 1 and not named_inputs
        paths = [array.path for array in spec.arrays] if named_inputs else [()]
        self.input_names = [".".join(map(str, ("obs", *path))) for path in paths]
        self.input_names += [*memory.create_state(1), *(f"memory.{name}" for name in self.context_names)]
        self.codec = TensorCodec(spec)
        atom_names = ["values", "probs"] if self.critic.sketch.size > 1 else []
        self.output_names = ["action", "scores", "mean", *atom_names]
        self.output_names += [f"next_memory.{name}" for name in self.context_names]

    def create_example_inputs(self, count: int) -> tuple[Tensor, ...]:
        """In the order of `input_names`. A text is given as the CRC-32 of its UTF-8 bytes."""
        arrays = self.spec.arrays
        layouts = [(array.shape, "int64" if array.is_text else array.dtype) for array in arrays]
        if self.is_flat:
            layouts = [((sum(array.size for array in arrays),), "float32")]
        inputs = [torch.from_numpy(np.zeros((count, *shape), dtype)) for shape, dtype in layouts]
        return *inputs, *self.memory.create_state(count).values(), *self.context.create_state(count).values()

    def encode_inputs(self, inputs: Sequence[Tensor]) -> Observation:
        arrays = self.spec.arrays
        values = inputs[0].split([array.size for array in arrays], 1) if self.is_flat else inputs
        stock = {"stock": inputs[-1]} if isinstance(self.memory, StockMemory) else {}
        return self.codec.encode_arrays(values, as_float=True) | stock

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = len(inputs) - len(self.context_names)
        observation = self.encode_inputs(inputs[:count])
        state = self.context.add_observation(
            dict(zip(self.context_names, inputs[count:], strict=True)), observation
        )
        observation |= state
        encoding = self.critic(observation)
        if isinstance(self.policy, GreedyPolicy):
            scores = self.policy.score_actions(observation, encoding)
            action, returns = (
                self.codec.decode_actions(scores.argmax(-1)),
                self.predictor.predict(observation),
            )
        else:
            encoded = self.policy.select_action(observation, encoding)
            scores = self.policy.score(observation, encoding, encoded)
            action, returns = self.codec.decode_actions(encoded), self.predictor.predict(observation, encoded)
        outputs = action, scores, returns.mean()
        if "values" not in self.output_names:
            return *outputs, *state.values()
        atoms = returns.atoms().sorted()
        return *outputs, atoms.values, atoms.probs, *state.values()


def export_onnx(policy: ExportedPolicy) -> bytes:
    """`policy` must be on the CPU."""
    import onnx

    example, batch = policy.eval().create_example_inputs(2), torch.export.Dim("batch")
    dynamic_shapes, aten = {"inputs": tuple({0: batch} for _ in example)}, torch.ops.aten
    decompositions = {
        aten.searchsorted.Tensor: _searchsorted,
        aten.special_ndtri.default: _ndtri,
        aten.adaptive_max_pool2d.default: _adaptive_max_pool2d,
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        policy(*example)  # sketches create their constants on first use, which must not be traced
        program = torch.export.export(policy, example, dynamic_shapes=dynamic_shapes)
        program = program.run_decompositions(decompositions)
        exported = torch.onnx.export(
            program, input_names=policy.input_names, output_names=policy.output_names, verbose=False
        )
    assert exported is not None
    for value in (value for node in exported.model.graph for value in node.outputs):
        if value.name in policy.output_names and not value.is_graph_output():
            value.name = f"inner_{value.name}"  # the exporter allows name collisions
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    if isinstance(memory := policy.memory, StockMemory):
        start, (low, high) = float(memory.initial_stock), memory.bounds.tolist()
        metadata = {"stock_start": start, "stock_low": low, "stock_high": high, "gamma": memory.gamma}
        onnx.helper.set_model_props(model, {name: repr(value) for name, value in metadata.items()})
    return model.SerializeToString()


def _searchsorted(sorted_values: Tensor, points: Tensor) -> Tensor:
    """ONNX has no `searchsorted`."""
    return (sorted_values.unsqueeze(-2) < points.unsqueeze(-1)).long().sum(-1)


def _adaptive_max_pool2d(images: Tensor, output_size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """ONNX has no adaptive pooling. The second result stands for the indices, which nothing reads."""
    for axis, count in zip((-2, -1), output_size, strict=True):
        length = images.shape[axis]
        bounds = [
            (index * length // count, math.ceil((index + 1) * length / count)) for index in range(count)
        ]
        windows = [images.narrow(axis, start, stop - start) for start, stop in bounds]
        images = torch.cat([window.amax(axis, keepdim=True) for window in windows], axis)
    return images, images.long()


def _ndtri(levels: Tensor) -> Tensor:
    """ONNX has no `ndtri`, so refine Tukey's approximation by Newton's method."""
    clamped = levels.clamp(1e-6, 1 - 1e-6)
    z = 4.91 * (clamped**0.14 - (1 - clamped) ** 0.14)
    for _ in range(4):
        z = z - ((1 + (z / math.sqrt(2)).erf()) / 2 - clamped) * math.sqrt(2 * math.pi) * (z * z / 2).exp()
    return torch.where(levels <= 0, -1e9, torch.where(levels >= 1, 1e9, z))
