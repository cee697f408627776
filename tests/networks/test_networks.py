"""Encoders, heads and the critic."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import distrl_torch as drl
from distrl_torch.networks import Architecture, DiscreteCritic
from distrl_torch.networks.heads import Head
from distrl_torch.networks.linear import FastLinear
from distrl_torch.networks.preprocessing import VectorPreprocessor
from distrl_torch.policies import GreedyPolicy
from distrl_torch.sketches.anchored import Anchored
from distrl_torch.specs import ObservationSpec
from tests.support import HEADS, assert_close, load_component, make_atoms

VECTOR_SPEC = ObservationSpec((5,), "float32", category_counts=(0,) * 5)


def make_critic(head=None, encoder=None, **options):
    encoder, sketch = encoder or drl.MLP(16), head or drl.Quantiles(7)
    return DiscreteCritic(VECTOR_SPEC, 3, encoder, sketch, Architecture(8, **options))


def make_observation(batch_size):
    return {"frames": torch.randn(batch_size, 1, 5)}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("dueling", [False, True])
def test_output_row_is_independent_of_its_batch(head, dueling):
    critic = make_critic(load_component("head", head), dueling=dueling, layer_norm=True)
    observation = make_observation(6)
    assert critic.predict(observation).mean().shape == (6, 3)
    assert_close(critic(observation)[2], critic({"frames": observation["frames"][2:3]})[0], atol=1e-5)


@pytest.mark.parametrize(
    "head", [drl.Quantiles(7), Anchored(drl.Quantiles(7)), Anchored(drl.Categorical(7))], ids=repr
)
@pytest.mark.parametrize("options", [{}, {"dueling": True}, {"dueling": True, "noisy": True}])
def test_predicted_means_equal_those_of_the_atoms(head, options):
    critic, observation = make_critic(head, **options).train(), make_observation(6)
    critic.normalizer.set_range(-3, 50)
    with torch.random.fork_rng():
        expected = critic.predict(observation).atoms().mean()
    assert_close(critic.predict_means(observation), expected, atol=1e-4)


@pytest.mark.parametrize(("risk", "output_count"), [(drl.Mean(), 1), (drl.CVaR(0.5), 8)])
def test_risk_neutral_policy_computes_one_output_for_each_action(risk, output_count):
    policy = GreedyPolicy(make_critic(Anchored(drl.Quantiles(7)), drl.MLP(16, 1)), risk)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        policy.score_actions(make_observation(1))
    weight_count = 5 * 16 + 16 * 8 + 8 * 3 * output_count
    assert counter.get_flop_counts()["Global"][torch.ops.aten.addmm] == 2 * weight_count


@pytest.mark.parametrize("head", [name for name in HEADS if name != "categorical"])
@pytest.mark.parametrize("options", [{}, {"dueling": True, "noisy": True}])
def test_rescaling_preserves_predictions(head, options):
    critic, observation = make_critic(load_component("head", head), **options), make_observation(6)
    before = critic.predict(observation)
    mean, variance = before.mean(), before.variance() if head != "mean" else None
    critic.rescale_outputs(-3, 50)
    assert_close(critic.normalizer.shift, 23.5)
    assert_close(critic.predict(observation).mean(), mean, atol=1e-4)
    if variance is not None:
        assert_close(critic.predict(observation).variance(), variance, atol=1e-3)


@torch.no_grad()
def set_gaussian_logits(critic, std):
    """Logits `z * mean / std**2 - z**2 / (2 * std**2)`, whose mean depends on the input and the action."""
    support = torch.linspace(-4, 4, critic.sketch.size)
    for head in (module for module in critic.modules() if isinstance(module, Head)):
        action_count = head.output_shape[0]
        mean_weights = 0.3 * torch.randn(action_count, 1, head.output.in_features)
        head.output.weight.copy_((support[:, None] * mean_weights / std**2).flatten(0, 1))
        head.output.bias.copy_((-(support**2) / (2 * std**2)).repeat(action_count))


@pytest.mark.parametrize("bounds", [(-3, 50), (-6, 9), (-3.5, 4.5), (-3, 3)], ids=str)
@pytest.mark.parametrize("options", [{}, {"dueling": True, "noisy": True}])
def test_rescaling_preserves_smooth_categorical_predictions(bounds, options):
    """The support moves, so the logits are interpolated, and the result is only approximate."""
    critic, observation = make_critic(drl.Categorical(), **options), make_observation(6)
    set_gaussian_logits(critic, std=0.5)
    before = critic.predict(observation)
    mean, variance = before.mean(), before.variance()
    assert mean.std() > 0.1
    critic.rescale_outputs(*bounds)
    after = critic.predict(observation)
    assert_close(after.atoms().values.flatten()[[0, -1]], bounds, atol=1e-5)
    assert_close(after.mean(), mean, atol=0.005)
    assert_close(after.variance(), variance, atol=0, rtol=0.01)


@pytest.mark.parametrize(
    ("encoder", "feature_count"),
    [(drl.Nature(), 3136), (drl.Impala(), 2304), (drl.SmallConv(2), 2 * 82 * 82)],
)
def test_encoder_feature_counts_match_the_papers(encoder, feature_count):
    assert encoder((4, 84, 84))(torch.zeros(1, 4, 84, 84)).shape == (1, feature_count)


@pytest.mark.parametrize(
    ("shape", "cell_count"), [((4, 84, 84), 11 * 11), ((3, 40, 64), 5 * 8), ((1, 4, 4), 1)]
)
def test_hybrid_has_32_features_for_each_8_pixel_cell(shape, cell_count):
    assert drl.Hybrid()(shape)(torch.zeros(2, *shape)).shape == (2, 32 * cell_count)


def test_contrast_encoder_scales_brightness_and_contrast_separately():
    torch.manual_seed(0)
    plain, contrast = drl.Nature()((4, 36, 36))[0], drl.Contrast()((4, 36, 36))[0]
    contrast.parametrizations.weight.original.data.copy_(plain.weight)
    uniform, zero_mean = torch.ones(1, 4, 8, 8), torch.zeros(1, 4, 8, 8)
    zero_mean[0, :2, 3, 3] = torch.tensor([-1.0, 1.0])
    for image, gain in ((uniform, 1 / 16), (zero_mean, 4)):
        assert_close(
            contrast(image) - contrast(0 * image),
            gain * (plain(image) - plain(0 * image)).detach(),
            atol=1e-5,
        )


@pytest.mark.parametrize("batch_shape", [(1,), (32,), (3, 5), (40, 30)])
def test_fast_linear_outputs_and_gradients_match_torch(batch_shape):
    layer, x = FastLinear(600, 500), torch.randn(*batch_shape, 600, requires_grad=True)
    output_gradient = torch.randn(*batch_shape, 500)
    results, references = (
        [y, *torch.autograd.grad(y, [x, *layer.parameters()], output_gradient)]
        for y in (layer(x), torch.nn.Linear.forward(layer, x))
    )
    for actual, expected in zip(results, references, strict=True):
        assert_close(actual, expected.detach(), atol=1e-4)


def test_image_encoder_rejects_vector_input():
    with pytest.raises(drl.UsageError, match="at least 36x36"):
        make_critic(encoder=drl.Nature())


@pytest.mark.parametrize("options", [{"head": drl.IQN()}, {"noisy": True}])
def test_outputs_are_stochastic_only_in_training_mode(options):
    critic, observation = make_critic(**options), make_observation(2)
    state = torch.get_rng_state()
    assert torch.equal(critic(observation), critic(observation))
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.equal(critic.train()(observation), critic(observation))


def test_noisy_linear_matches_factorized_noise_formula():
    layer, x = make_critic(noisy=True).head.output.train(), torch.randn(4, 8)
    torch.manual_seed(1)
    actual = layer(x)
    torch.manual_seed(1)
    noise = torch.randn(8 + 21)
    input_noise, output_noise = (noise.sign() * noise.abs().sqrt()).split([8, 21])
    weight = layer.weight + layer.weight_noise * torch.outer(output_noise, input_noise)
    assert_close(actual, (x @ weight.T + layer.bias + layer.bias_noise * output_noise).detach(), atol=1e-5)


def test_iqn_loss_matches_the_paper_at_sampled_levels():
    sketch = drl.IQN(5, huber=1.0, spacing="even")
    critic, observation = make_critic(sketch).train(), make_observation(1)
    outputs = critic(observation)[0, 1]
    features, total = critic.encoder(critic.preprocessor(observation["frames"])), 0
    for level in outputs[10:]:
        code = critic.readout.embedding(torch.cos(torch.pi * torch.arange(64) * level)).relu()
        for error in torch.tensor([-2.0, 0.3]) - critic.head(features * code)[0, 1, 0]:
            total += (
                abs(level - float(error < 0)) * (error**2 / 2 if abs(error) < 1 else abs(error) - 0.5) / 2
            )
    assert_close(
        sketch.loss(outputs, make_atoms([-2.0, 0.3], dtype=torch.float32)), total.detach(), atol=1e-5
    )


def test_fqf_fraction_gradient_matches_wasserstein_gradient():
    def compute_quantile(level):
        return level**3 + level

    logits = torch.randn(4, dtype=torch.float64, requires_grad=True)
    probs = logits.softmax(0)
    edges = probs.cumsum(0)
    midpoints, offsets = edges - probs / 2, (torch.arange(2000) + 0.5)[:, None].double() / 2000
    error = (
        probs * (compute_quantile(edges - probs * offsets) - compute_quantile(midpoints)).abs().mean(0)
    ).sum()
    outputs = torch.cat(
        [compute_quantile(midpoints).detach(), probs, midpoints.detach(), compute_quantile(edges).detach()]
    )
    loss = drl.FQF(4).loss(outputs, make_atoms([0.0]))
    assert_close(
        *(torch.autograd.grad(value, logits, retain_graph=True)[0] for value in (loss, error)), atol=1e-5
    )


def test_vector_preprocessor_standardizes_and_one_hot_encodes():
    preprocessor = VectorPreprocessor(ObservationSpec((3,), "float32", category_counts=(0, 3, 0)))
    frames = torch.tensor([[[1e6, 2, 1e-6]], [[3e6, 0, 3e-6]]])
    preprocessor.update_statistics(frames)
    assert_close(preprocessor(frames), [[-1, 0, 0, 1, -1], [1, 1, 0, 0, 1]], atol=1e-4)
