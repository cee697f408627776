"""Images, vectors, texts and stacks of frames, from the space to the network."""

import copy
import functools
import zlib

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from torch import nn

import distrl_torch as drl
from distrl_torch import factory
from distrl_torch.analysis.export import ExportedPolicy
from distrl_torch.envs import EnvSpec
from distrl_torch.replay import ReplayBuffer
from tests.support import NoiseEnv, assert_close, call_distrl, get_weights, make_small_agent

FAST_SETTINGS = {"num_envs": 4, "update_every": 4, "target.every": 200, "optimizer.lr": 2e-3, "n_step": 1}
MISSIONS = ["go left", "go right", "stay"]


class ClassificationEnv(gymnasium.Env):
    """One step, which pays 1 if the action is the label. `encode(label, rng)` gives the observation."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, encode):
        self.observation_space, self.encode = space, encode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.label = int(self.np_random.integers(2))
        self.observation = self.encode(self.label, self.np_random)
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.label), True, False, {}


def train_classifier(space, encode, steps=400, **settings):
    return make_small_agent(lambda: ClassificationEnv(space, encode), **FAST_SETTINGS | settings).learn(steps)


def measure_accuracy(agent, encode):
    rng = np.random.default_rng(0)
    return np.mean([agent.act(encode(label, rng)) == label for label in [0, 1] * 20])


def export_session(agent, directory):
    onnxruntime = pytest.importorskip("onnxruntime")
    agent.save(directory / "agent.pt")
    call_distrl("export", directory / "agent.pt")
    return onnxruntime.InferenceSession(directory / "agent.policy.onnx", providers=["CPUExecutionProvider"])


CAMERA_SPACE = spaces.Dict(camera=spaces.Box(0, 255, (36, 36, 3), np.uint8), switch=spaces.Box(0, 1, (1,)))


def encode_exclusive_or(label, rng):
    """Neither the square's side nor the switch alone says anything about the label."""
    side, camera = int(rng.integers(2)), np.zeros((36, 36, 3), np.uint8)
    camera[10:26, 18 * side : 18 * side + 18] = 255
    return {"camera": camera, "switch": np.array([side ^ label], np.float32)}


def test_task_that_needs_camera_and_vector_is_learned():
    agent = train_classifier(
        CAMERA_SPACE, encode_exclusive_or, 1000, **{"network.precision": "float32", "optimizer.lr": 5e-4}
    )
    assert measure_accuracy(agent, encode_exclusive_or) == 1
    storage = agent.trainer.replay.storage
    row_bytes = sum(column[0].nbytes for column in storage.columns.values())
    assert row_bytes <= 1.1 * 36 * 36 * 3


def test_dict_with_84x84_camera_gets_convolutions_and_byte_storage():
    space = spaces.Dict(camera=spaces.Box(0, 255, (84, 84, 3), np.uint8), joints=spaces.Box(-1, 1, (7,)))
    agent = make_small_agent(lambda: NoiseEnv(space))
    assert any(isinstance(module, nn.Conv2d) for module in agent.critic.modules())
    row_bytes = ReplayBuffer.estimate_bytes(
        factory.list_observation_columns(agent.config), factory.get_action_column(agent.config), 1
    )
    assert row_bytes <= 1.1 * 84 * 84 * 3


class MissionSpace(spaces.Space):
    """Like MiniGrid's, it is no subclass of `Text`."""

    def __init__(self):
        super().__init__(dtype=str)

    def sample(self, mask=None, probability=None):
        return MISSIONS[self.np_random.integers(3)]


def make_mixed_env():
    return NoiseEnv(
        spaces.Dict(
            direction=spaces.Discrete(4, start=-1),
            map=spaces.Box(0, 9, (2, 6, 6), np.uint8),
            mission=MissionSpace(),
            sensors=spaces.Tuple([spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(-1, 1, (2,))]),
        )
    )


def test_mixed_observation_exports_with_named_inputs_under_static_cvar(tmp_path):
    agent = make_small_agent(make_mixed_env, risk="static_cvar", **{"network.shift": 1}).learn(160)
    session, obs = export_session(agent, tmp_path), make_mixed_env().reset(seed=1)[0]
    inputs = {
        "obs.direction": obs["direction"],
        "obs.map": obs["map"],
        "obs.mission": zlib.crc32(obs["mission"].encode()),
        "obs.sensors.0": obs["sensors"][0],
        "obs.sensors.1": obs["sensors"][1],
        "stock": np.float32(session.get_modelmeta().custom_metadata_map["stock_start"]),
    }
    actions, means = session.run(["action", "mean"], {name: np.array([x]) for name, x in inputs.items()})
    assert_close(means[0], agent.returns(obs).mean(), atol=1e-4)
    assert actions[0] == agent.act(obs) == drl.load(tmp_path / "agent.pt").act(obs)


def test_each_part_of_mixed_observation_changes_the_prediction():
    agent = make_small_agent(make_mixed_env).learn(160)
    obs = make_mixed_env().reset(seed=1)[0] | {"direction": 0, "mission": MISSIONS[0]}
    camera, vector = obs["sensors"]
    changes = [{"direction": 1}, {"map": 9 - obs["map"]}, {"mission": MISSIONS[1]}, {"mission": "unseen"}]
    changes += [{"sensors": (255 - camera, vector)}, {"sensors": (camera, -vector)}, {}]
    assert len({tuple(agent.returns(obs | change).mean().tolist()) for change in changes}) == len(changes)


def test_resume_with_mixed_observation_matches_uninterrupted_run(tmp_path):
    settings = {"risk": "static_cvar", "warmup_steps": 64, "batch_size": 8, "replay.capacity": 500}
    settings |= {"network.hidden": 16, "eval.episodes": 0, "explore.steps": 64, "optimizer.final_lr_ratio": 1}
    train = functools.partial(drl.train, make_mixed_env, **settings)
    train(steps=128, run_dir=tmp_path / "resumed")
    for name in ("resumed", "uninterrupted"):
        train(steps=256, run_dir=tmp_path / name)
    resumed, uninterrupted = (drl.load(tmp_path / name, trust=True) for name in ("resumed", "uninterrupted"))
    assert torch.equal(get_weights(resumed), get_weights(uninterrupted))


def test_text_with_few_values_is_learned_as_a_category():
    def encode(label, _):
        return {"mission": MISSIONS[label]}

    assert measure_accuracy(train_classifier(spaces.Dict(mission=spaces.Text(20)), encode), encode) == 1


@pytest.mark.parametrize(
    ("space", "message"),
    [(spaces.Text(9, min_length=5), "Free text"), (spaces.Sequence(spaces.Discrete(2)), "not supported")],
)
def test_unsupported_part_raises_error_that_names_its_key(space, message):
    with pytest.raises(drl.UsageError, match=rf"\['note'\].*{message}.*FilterObservation"):
        drl.Agent(lambda: NoiseEnv(spaces.Dict(note=space, x=spaces.Discrete(2))))


@pytest.mark.parametrize(
    ("dtype", "bound"),
    [(np.uint8, 255), (np.float32, 1e10), (np.float32, np.finfo(np.float32).max), (np.float32, np.inf)],
)
def test_image_with_loose_bounds_learns_as_with_tight_bounds(dtype, bound):
    def encode(label, rng):
        image = rng.integers(3, size=(7, 7, 3)).astype(dtype)
        image[3, 2 + 2 * label, 0] = 10
        return image

    tight, loose = (train_classifier(spaces.Box(0, high, (7, 7, 3), dtype), encode) for high in (10, bound))
    assert torch.equal(get_weights(loose), get_weights(tight))
    assert measure_accuracy(loose, encode) == 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((12, 8, 8), (12, 8, 8)),
        ((17, 8, 8), (17, 8, 8)),
        ((17, 9, 10), (17, 9, 10)),
        ((8, 8, 111), (111, 8, 8)),
        ((6, 7, 2), (2, 6, 7)),
        ((10, 10, 10), (10, 10, 10)),
        ((210, 160, 3), (3, 210, 160)),
        ((4, 128, 64), (4, 128, 64)),
    ],
)
def test_image_layout_follows_the_shape(shape, expected):
    for space in (spaces.Box(0, 1, shape, np.uint8), spaces.MultiBinary(shape)):
        frames = EnvSpec.from_env(NoiseEnv(space)).encode_observation(space.sample())["frames"]
        assert (frames.shape, frames.itemsize) == ((1, *expected), 1)


@pytest.mark.parametrize("shape", [(8, 8, 3), (4,)])
@pytest.mark.parametrize(("value", "dtype"), [(0.5, "float64"), (300, "int64")])
def test_values_that_the_space_dtype_cannot_hold_raise_error_with_both_dtypes(shape, value, dtype):
    with pytest.raises(drl.DistRLError, match=f"dtype {dtype}, but its space has uint8"):
        train_classifier(spaces.Box(0, 255, shape, np.uint8), lambda *_: np.full(shape, value), 4)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 2 * 10**9, (1,), np.int64),
        spaces.Box(-np.inf, np.inf, (1,), np.float64),
        spaces.MultiDiscrete([2], start=[10**9]),
    ],
    ids=str,
)
def test_features_1e9_and_1e9_plus_1_stay_distinct(space):
    def encode(label, _):
        return np.array([10**9 + label], space.dtype)

    assert measure_accuracy(train_classifier(space, encode), encode) == 1


@pytest.mark.parametrize(("offset", "named_inputs"), [(0, False), (0, True), (10**9, False)])
def test_exported_inputs_of_vector_dict_give_the_agents_means(offset, named_inputs):
    def encode(label, _):
        return {"id": np.array([offset + label]), "side": 4 + label}

    space = spaces.Dict(id=spaces.Box(0, 2 * 10**9, (1,), np.int64), side=spaces.Discrete(2, start=4))
    agent, obs = train_classifier(space, encode, 80, device="cpu"), encode(1, None)
    module = ExportedPolicy(
        agent.policy, agent.predictor, agent.state.memory, agent.config.spec, named_inputs
    )
    inputs = {"obs.id": torch.tensor([[offset + 1]]), "obs.side": torch.tensor([5])}
    inputs = inputs if named_inputs or offset else {"obs": torch.tensor([[1.0, 5.0]])}
    assert module.input_names == list(inputs)
    assert_close(module(*inputs.values())[2][0], agent.returns(obs).mean(), atol=1e-5)


class TransitionRecorder(gymnasium.Wrapper):
    """Appends the flattened observations before and after each step to `transitions`."""

    def __init__(self, env, transitions):
        super().__init__(env)
        self.transitions, self.flatten = transitions, lambda obs: spaces.flatten(env.observation_space, obs)

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        self.previous = self.flatten(observation)
        return observation, info

    def step(self, action):
        result = super().step(action)
        self.transitions.append((self.previous, current := self.flatten(result[0])))
        self.previous = current
        return result


def make_stacked_env(padding="reset", size=6):
    frame_space = spaces.Box(0, 255, (size, size), np.uint8, seed=0)
    padding = frame_space.sample() if padding == "custom" else padding
    return FrameStackObservation(NoiseEnv(frame_space), 3, padding_type=padding)


def make_stacked_dict_env():
    space = spaces.Dict(a=spaces.Box(0, 255, (2, 6, 6), np.uint8), b=spaces.Box(0, 1, (2,)))
    return FrameStackObservation(NoiseEnv(space), 3)


def make_undeclared_stack_env():
    env = make_stacked_env("zero", 36)
    env.has_wrapper_attr = lambda name: False
    return env


@pytest.mark.parametrize(
    ("make_env", "frame_bytes"),
    [
        *[(functools.partial(make_stacked_env, padding), 36) for padding in ("reset", "zero", "custom")],
        (make_stacked_dict_env, 72),
        (make_undeclared_stack_env, 36 * 36),
    ],
)
def test_stacked_frames_are_stored_once_and_rebuilt_exactly(make_env, frame_bytes):
    transitions = []
    agent = make_small_agent(
        lambda: TransitionRecorder(make_env(), transitions), num_envs=1, n_step=1, warmup_steps=100
    )
    transitions.clear()
    replay = agent.learn(15).trainer.replay
    indices = torch.tensor([row for row in range(18) if row % 6], device=replay.device)  # episodes of 5 steps
    batch, names = replay.gather(indices, indices), list(replay.components)
    for index, observation in enumerate([batch.observation, batch.next_observation]):
        rebuilt = torch.cat([observation[name].flatten(1) for name in names], 1)
        assert_close(rebuilt, [transition[index] for transition in transitions], atol=0)
    assert replay.storage.columns["frames"][0].nbytes == frame_bytes


def test_stack_whose_older_frames_change_later_raises_error_with_a_remedy():
    def make_env(metadata):
        stacked = make_stacked_env()
        stacked.unwrapped.length, stacked.metadata = 30, metadata
        return TransformObservation(stacked, lambda obs: obs * (stacked.unwrapped.time < 20), None)

    with pytest.raises(drl.EnvError, match="At step 19: .*stacks_frames"):
        make_small_agent(lambda: make_env({}), num_envs=1).learn(30)
    assert make_small_agent(lambda: make_env({"stacks_frames": False}), num_envs=1).learn(30).steps == 30


def test_module_instance_as_encoder_is_copied_and_trained():
    module = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
    original = copy.deepcopy(module.state_dict())
    agent = make_small_agent(encoder=module)
    assert_close(next(agent.critic.encoder.parameters()), original["0.weight"], atol=0)
    assert not torch.equal(next(agent.learn(160).critic.encoder.parameters()).cpu(), original["0.weight"])
    torch.testing.assert_close(module.state_dict(), original, atol=0, rtol=0)
    with pytest.raises(drl.UsageError, match=r"shape \[batch, \*\[4\]\]"):
        make_small_agent(encoder=nn.Linear(5, 8))


def test_impala_encoder_exports(tmp_path):
    space = spaces.Box(0, 255, (36, 60, 1), np.uint8, seed=0)
    agent, obs = make_small_agent(lambda: NoiseEnv(space), encoder=drl.Impala(1)), space.sample()
    (means,) = export_session(agent, tmp_path).run(["mean"], {"obs": obs[None]})
    assert_close(means[0], agent.returns(obs).mean(), atol=1e-5)
