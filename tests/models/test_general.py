"""The default model: the parts of `latent_flow`, its objective and Muon."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from foreframe import KernelSmoothing
from foreframe.models import backends, muon
from foreframe.models.forecast import Forecaster
from foreframe.models.generators.base import Generator, at_leads
from foreframe.models.layers import action_encoding, resampling
from foreframe.models.layers.pointer import Pointer
from foreframe.models.layers.residual import Attention
from foreframe.models.objectives import Batch
from foreframe.models.objectives.patch_energy import PatchEnergy, score
from foreframe.models.optimizer import Adam, Gradient
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.scaling import Scaling

LAYOUT = Layout(context=2, horizon=4, height=16, width=16, channels=1)
OPTIONS = ModelOptions(model="latent_flow", g_filter_size=2, z_channels=4)
RANDOM = np.random.default_rng(0)
SMOOTH = ndimage.gaussian_filter(RANDOM.normal(size=(32, 32)), 2, mode="wrap").astype("float32") * 7


def perturbed(layout=LAYOUT):
    generator, random = build_generator(layout, OPTIONS), np.random.default_rng(1)
    for weight in generator.trainable_weights:
        weight.assign(weight + random.normal(0, 0.03, weight.shape).astype("float32"))
    return generator


@pytest.mark.parametrize("shift", [(0, 0), (2, -3), (0.3, -1.6)])
def test_warping_agrees_with_a_spline(shift):
    table = resampling.warp_table(tf.constant(SMOOTH[None, None, ..., None]))

    moved = resampling.warp(table, tf.zeros((1, 1, 32, 32, 2)) + shift)[0, 0, ..., 0]

    np.testing.assert_allclose(moved[6:-6, 6:-6], ndimage.shift(SMOOTH, np.negative(shift))[6:-6, 6:-6], atol=0.03)


def test_a_warp_keeps_clips_and_colours_apart():
    frames = np.random.default_rng(0).normal(size=(2, 1, 8, 12, 3)).astype("float32")
    table = resampling.warp_table(tf.constant(frames))

    moved = resampling.warp(table, tf.broadcast_to([1.0, 2.0], (2, 1, 8, 12, 2)))

    np.testing.assert_allclose(resampling.unwarped(table), frames, atol=1e-5)
    np.testing.assert_allclose(moved[:, :, :-1, :-2], frames[:, :, 1:, 2:], atol=1e-5)


@pytest.mark.parametrize("size", [2, 4])
def test_pooling_is_the_mean_of_each_square(size):
    clips = np.random.default_rng(0).normal(size=(2, 3, 8, 12, 5)).astype("float32")

    expected = tf.nn.avg_pool3d(clips, (1, size, size), (1, size, size), "VALID")

    np.testing.assert_allclose(resampling.pool(tf.constant(clips), size), expected, atol=1e-6)


def test_lucas_kanade_finds_a_shift():
    before, after = (tf.constant(frame[None, None, ..., None]) for frame in (SMOOTH, np.roll(SMOOTH, 1, axis=1)))

    flow = resampling.lucas_kanade(before, after)[0, 0, 2:-2, 2:-2, 2:4]

    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), [0, -1], atol=0.2)


@pytest.mark.parametrize("shift", [(0, 0), (1, 0), (-3, 5)])
def test_coarse_to_fine_flow_finds_a_shift_of_several_pixels(shift):
    noise = np.random.default_rng(3).normal(size=(2, 64, 64))
    frame = sum(
        sigma * ndimage.gaussian_filter(one, sigma, mode="wrap") for sigma, one in zip((2, 6), noise, strict=True)
    )
    before, after = (
        tf.constant(one[None, None, ..., None] / one.std(), "float32") for one in (frame, np.roll(frame, shift, (0, 1)))
    )

    flow = resampling.drift(before, after)[0, 0, 4:-4, 4:-4]

    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), np.negative(shift), atol=0.3)


def test_attention_takes_a_large_frame_in_tiles():
    layer, x = Attention(OPTIONS, 8, tile=(2, 3)), tf.constant(RANDOM.normal(size=(2, 1, 5, 6, 8)), "float32")

    np.testing.assert_allclose(layer(x)[:, :, 2:4, 3:], layer(x[:, :, 2:4, 3:]), atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 3, 16, 24), (1, 1, 16, 40)])
def test_muon_keeps_the_singular_vectors_and_equalises_the_singular_values(shape):
    matrix = RANDOM.normal(size=shape).reshape(-1, shape[-1]) * np.geomspace(1, 0.1, shape[-1])
    left, _, right = np.linalg.svd(matrix, full_matrices=False)

    others = [tf.constant(100 * RANDOM.normal(size=other), "float32") for other in (shape, (20, 16))]

    found = np.reshape(muon.directions([*others, tf.constant(matrix.reshape(shape), "float32")])[2], matrix.shape)

    sizes = left.T @ found @ right.T / (0.2 * max(matrix.shape) ** 0.5)
    np.testing.assert_allclose(sizes, np.eye(len(sizes)), atol=0.1)


def test_training_draws_the_frames_that_a_forecast_has():
    generator = perturbed(dataclasses.replace(LAYOUT, kind="field", vectors=2))
    clip = Clip(
        tf.random.stateless_normal((2, 6, 16, 16, 1), (1, 1)), vectors=tf.random.stateless_normal((2, 6, 2), (1, 2))
    )
    noise, leads = (
        tf.random.stateless_normal((2, 4, *generator.noise_shape(16, 16)), (1, 3)),
        tf.constant([[0, 3], [2, 1]]),
    )

    with backends.plain():
        rollout = Rollout(generator, clip)
        np.testing.assert_allclose(
            rollout.draw_at([noise], leads).frames, at_leads(rollout.draw(noise), leads), atol=1e-4
        )


@pytest.mark.slow
def test_a_forecast_does_not_drift_however_long_it_is():
    frames = np.broadcast_to(0.5 + SMOOTH[:16, :16, None] / 10, (1, 2, 16, 16, 1))

    future = Forecaster(perturbed(), Scaling())(Clip(frames), [0], horizon=400, samples=1, seed=1)[0, 0]

    assert future[300:].mean() == pytest.approx(future[50:150].mean(), abs=0.01)
    assert future[300:].std() == pytest.approx(frames.std(), rel=0.3)


class Shifter(Generator):
    """Moves the last frame sideways by `spread` times its noise, and blurs it by `blur`."""

    open_loop, spread, blur = True, 0.0, 0.0

    def noise_shape(self, height, width):
        return 1, 1, 1

    def encode(self, inputs, state):
        return [inputs], ()

    def decode(self, features, noise, state):
        frame = ndimage.gaussian_filter(SMOOTH, self.blur, mode="wrap")
        return tf.constant(shifted(frame, self.spread * noise.numpy()[..., 0, 0, 0])), ()


def shifted(frame, distances):
    return np.stack([np.roll(frame, shift, axis=1) for shift in range(32)])[
        distances.round().astype(int) % 32, ..., None
    ]


def test_patch_energy_is_lowest_for_sharp_samples_with_the_true_spread():
    layout = Layout(context=1, horizon=1, height=32, width=32, channels=1, kind="field")
    clip = Clip(tf.constant(shifted(SMOOTH, np.random.default_rng(2).normal(0, [0, 2], (400, 2)))))

    def loss(spread, blur):
        generator = Shifter(layout, OPTIONS)
        generator.spread, generator.blur = spread, blur
        batch = Batch(
            generator,
            clip,
            step=1,
            seed=1,
            samples=1,
            smoothing=KernelSmoothing("none"),
            sigma=0.0,
            replicas=backends.active().replicas(),
        )
        with backends.plain():
            return float(PatchEnergy(layout, LossOptions(kernel="none"), OPTIONS).loss(generator, batch).value)

    assert loss(2, 0) < 0.98 * min(loss(0, 0), loss(5, 0), loss(0, 2), loss(2, 2))


def test_a_checkerboard_artefact_does_not_count_as_edges():
    truth, checkerboard = tf.constant(SMOOTH[None, None, ..., None]), np.indices((32, 32)).sum(axis=0) % 2 * 2 - 1.0

    with backends.plain():
        flat, checkered = (
            score(tf.constant(np.tile(size * checkerboard[..., None], (2, 1, 1, 1, 1)), "float32"), truth)
            for size in (0, 0.1)
        )

    assert checkered > flat


def test_the_pointer_is_found_where_actions_put_a_spot_whatever_else_moves():
    random, places = np.random.default_rng(0), np.moveaxis(np.indices((32, 48)), 0, -1) + 0.5
    actions = (random.normal(size=(60, 1, 3)) + random.normal(0, 0.1, (60, 4, 3))).astype("float32")
    hand = [14, 26] + actions @ [[0, 7], [-4, 2], [0, 0]]
    other = random.uniform(0, 32, (60, 1, 2)) + random.normal(size=(60, 4, 2))
    frames = sum(np.exp(-np.square(places - spot[:, :, None, None]).sum(axis=-1) / 4) for spot in (hand, other))
    found, last = Pointer(3), actions[:, -1:, None, None]

    found.calibrate(frames[..., None], actions)

    pointed = np.asarray(found(action_encoding.advance(action_encoding.start(last), last, last)[1], size=(32, 48)))
    assert np.linalg.norm(pointed[:, 0, 0, 0] - hand[:, -1], axis=1).mean() < 1


def steps_of_a_hidden_and_an_output_kernel(**options):
    weights = {f"g/{name}/kernel": keras.Variable(np.ones((16, 16), "float32")) for name in ("hidden", "out")}
    adam = Adam(weights, OptimizerOptions(**options))
    state = {name: tf.convert_to_tensor(one) for name, one in (weights | adam.variables).items()}
    gradient = Gradient({name: tf.eye(16) for name in weights}, tf.constant(1.0), True, True)
    new = adam.update(state, gradient, rate=tf.constant(0.1), allowed=tf.constant(True))
    return 1 - np.array([new[name] for name in weights])


def test_weight_decay_shrinks_only_the_kernels_that_muon_updates():
    added = steps_of_a_hidden_and_an_output_kernel(weight_decay=0.5) - steps_of_a_hidden_and_an_output_kernel()

    np.testing.assert_allclose(added.mean(axis=(1, 2)), [0.05, 0], atol=1e-6)


def test_the_adam_factor_scales_only_the_steps_that_adam_takes():
    scaled, plain = (steps_of_a_hidden_and_an_output_kernel(adam_lr_factor=factor) for factor in (0.25, 1.0))

    np.testing.assert_allclose(scaled[:, 0, 0] / plain[:, 0, 0], [1, 0.25], rtol=1e-4)


def test_calm_clips_weigh_more_by_their_context_alone():
    objective = PatchEnergy(LAYOUT, LossOptions(calm_weight=1.0), OPTIONS)
    contexts = np.zeros((2, 3, 4, 4, 1), "float32")
    contexts[1, -1] = 0.032

    np.testing.assert_allclose(objective._clip_weights(contexts), [5, 1], rtol=1e-5)
