"""The parts of `tracks`. test_networks.py has what it shares with the other generators."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from foreframe.models import backends
from foreframe.models.generators.tracks import CELL, affine, grain
from foreframe.models.generators.tracks.dynamics import Dynamics
from foreframe.models.generators.tracks.groups import group_mean, group_weights
from foreframe.models.generators.tracks.renderer import Poses
from foreframe.models.generators.tracks.trajectories import STEPS, backward_flows, borne_out, habits, past_velocities
from foreframe.models.layers import points
from foreframe.models.layers.matching import matches
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from tests.models.networks import LAYOUT, draw, perturbed

pytestmark = pytest.mark.usefixtures("plain")
FIRST, NO_GRAIN = np.ones((1, 1, 1, 1, 1), "float32"), np.zeros((1, 1, 4, 4, grain.CHANNELS), "float32")
FIXED = np.zeros((1, 1, 1, 1, affine.SIZE), "float32")


@pytest.fixture
def plain():
    with backends.plain():
        yield


@pytest.fixture
def untrained():
    """A generator, and a smooth picture that it has encoded as both frames of a context."""
    layout = Layout(context=2, horizon=1, height=64, width=64, channels=1, kind="field")
    generator = build_generator(layout, ModelOptions(model="tracks", g_filter_size=2))
    picture = 7 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 2).astype("float32")
    frames = tf.constant(np.tile(picture[..., None], (1, 2, 1, 1, 1)))
    return generator, picture, generator.encoder.encode(frames, [])


def test_sampling_is_bilinear_with_repeated_edges():
    grid, indices = draw(2, 1, 5, 7, 1), 10 * draw(2, 3, 4, 4, 2, seed=1) - 2

    found = points.sample(points.corner_table(grid), indices)

    for image, where, values in zip(grid.numpy(), indices.numpy(), found.numpy(), strict=True):
        expected = ndimage.map_coordinates(image[0, ..., 0], np.moveaxis(where, -1, 0), order=1, mode="nearest")
        np.testing.assert_allclose(values[..., 0], expected, atol=1e-5)


def test_splatting_adds_each_value_under_a_tent_and_drops_what_leaves():
    values, indices = draw(2, 2, 4, 5, 3), 9 * draw(2, 2, 4, 5, 2, seed=1) - 2.5
    rows, columns = (
        np.maximum(1 - np.abs(indices[..., axis, None] - np.arange(n)), 0) for axis, n in enumerate((4, 5))
    )

    expected = np.einsum("btijd,btijy,btijx->btyxd", values, rows, columns)

    np.testing.assert_allclose(points.splat(values, indices), expected, atol=1e-5)


@pytest.mark.parametrize(("height", "width"), [(6, 8), (20, 6), (26, 34)])
def test_tiles_give_the_groups_of_attention_over_the_whole_frame(height, width):
    embedding, bias, values = (draw(2, 1, height, width, depth, seed=depth).numpy() for depth in (4, 1, 3))
    places = np.indices((height, width)).reshape(2, -1).T * CELL / 12
    features = np.concatenate([embedding.reshape(2, -1, 4), np.tile(places, (2, 1, 1))], axis=-1)
    weights = np.exp(bias.reshape(2, 1, -1) - np.square(features[:, :, None] - features[:, None]).sum(axis=-1) / 2)

    found = group_mean(group_weights(tf.constant(embedding), tf.constant(bias)), tf.constant(values))

    expected = weights / weights.sum(axis=-1, keepdims=True) @ values.reshape(2, -1, 3)
    np.testing.assert_allclose(found, expected.reshape(values.shape), atol=3e-3)


def test_a_group_keeps_its_shape_while_it_moves_and_turns(untrained):
    generator, _, context = untrained
    whole = tf.ones_like(context.groups) / context.groups.shape[-1]
    context = context._replace(
        groups=whole, centre=0 * context.centre + 32, velocity=0 * context.velocity + [1, 2, 0.3]
    )
    cells = first = Dynamics.start(context)

    for _ in range(5):
        cells = generator.dynamics.advance(context, cells, tf.constant([64.0, 64.0]), 0.0, tf.zeros((1, 1, 1, 1, 32)))

    before, after = (one.position.numpy().reshape(-1, 2) @ [1, 1j] for one in (first, cells))
    assert 1 < cells.angle.numpy().min() <= cells.angle.numpy().max() < 1.5
    assert np.angle(after.mean() - before.mean()) == pytest.approx(np.arctan2(2, 1), abs=1e-3)
    turned = (before - before.mean()) * np.exp(1j * cells.angle.numpy().ravel())
    np.testing.assert_allclose(after - after.mean(), turned, atol=1e-3)


@pytest.mark.parametrize(("quarters", "shift"), [(0, (3, -5)), (1, (0, 0)), (2, (2, 6))])
def test_a_rigid_motion_of_the_cells_moves_the_picture_without_tears_or_blur(untrained, quarters, shift):
    generator, picture, context = untrained
    generator.renderer.out_colour.weights[1].assign([-10.0, 0.0])  # Nothing is painted over it.
    mask = tf.ones_like(context.mask)
    context = context._replace(mask=mask, mask_table=points.corner_table(mask))
    cells = Dynamics.start(context)
    angle = cells.angle + quarters * np.pi / 2
    position = points.rotate(points.rotation(angle), cells.position - 32) + 32 + shift

    drawn = generator.renderer.render(
        context, Poses(cells.hidden, position, angle, cells.scroll, FIXED, FIRST, NO_GRAIN), [], None
    )

    expected = np.roll(np.rot90(picture, quarters), shift, (0, 1))
    np.testing.assert_allclose(drawn.frames[0, 0, 10:-10, 10:-10, 0], expected[10:-10, 10:-10], atol=0.02)
    assert drawn.strain < 0.01


def test_every_frame_of_a_long_context_counts():
    generator, frames = perturbed("tracks", dataclasses.replace(LAYOUT, context=14)), draw(1, 14, 11, 18, 2).numpy()
    altered = np.tile(frames, (15, 1, 1, 1, 1))
    altered[range(14), range(14)] /= 2
    noise = tf.zeros((15, 1, *generator.noise_shape(11, 18)))

    futures = Rollout(generator, Clip(tf.constant(altered))).draw(noise).numpy()

    assert np.abs(futures[:14] - futures[14]).max(axis=(1, 2, 3, 4)).min() > 1e-3


def test_the_background_scrolls_sharply_behind_a_foreground_that_stays(untrained):
    generator, picture, context = untrained
    generator.renderer.out_colour.weights[1].assign([-10.0, 0.0])
    mask = np.zeros((1, 1, 64, 64, 1), "float32")
    mask[:, :, 8:24, 8:24] = 1
    context = context._replace(mask=tf.constant(mask), mask_table=points.corner_table(tf.constant(mask)))
    cells = Dynamics.start(context)
    poses = Poses(cells.hidden, cells.position, cells.angle, cells.scroll + np.array([2, -3]), FIXED, FIRST, NO_GRAIN)

    drawn = generator.renderer.render(context, poses, [], None).frames[0, 0, ..., 0]

    np.testing.assert_allclose(drawn[30:60, 4:60], np.roll(picture, (2, -3), (0, 1))[30:60, 4:60], atol=0.02)
    np.testing.assert_allclose(drawn[10:22, 10:22], picture[10:22, 10:22], atol=0.02)


@pytest.mark.parametrize(("shift", "believed"), [(0, 0), (2, 1), (-2, 0)])
def test_a_velocity_of_the_background_counts_only_if_the_frames_bear_it_out(untrained, shift, believed):
    ground = 0.1 * untrained[1]
    pair = np.stack([ground, np.roll(ground, shift, axis=1)])[None, ..., None]
    layer = np.ones((1, 1, 64, 64, 1), "float32")
    pair[0, 0, 16:48, 26:34] = pair[0, 1, 16:48, 28:36] = 3
    layer[0, 0, 16:48, 28:36] = 0

    found = borne_out(*tf.split(pair, 2, axis=1), tf.broadcast_to([0.0, 2.0], (1, 1, 8, 8, 2)), layer)

    np.testing.assert_allclose(found, believed, atol=0.05)


def test_the_best_match_is_at_the_true_displacement():
    before = draw(1, 1, 24, 24, 1)

    found = matches(before, tf.roll(before, (2, -2), (2, 3)))[0, 0, 2:-2, 2:-2]

    # At each of the two scales, 7x7 places in the frame before, of which the middle one is the pixel's own.
    assert (np.argmax(found[..., :49], axis=-1) == 7 * (3 - 2) + 3 + 2).all()
    assert (np.argmax(found[..., 49:], axis=-1) == 7 * (3 - 1) + 3 + 1).all()


def test_a_short_context_moves_the_cells_as_one_does_whose_first_frame_is_repeated():
    encoder, frames = perturbed("tracks", LAYOUT).encoder, draw(1, 3, 16, 16, 2)

    short, padded = (encoder.encode(tf.gather(frames, times, axis=1), []) for times in ([0, 1, 2], [0] * 6 + [1, 2]))

    for name in ("hidden", "velocity", "mask"):
        np.testing.assert_allclose(getattr(short, name), getattr(padded, name), atol=1e-4)


def test_past_velocities_are_the_newest_first_and_0_before_the_context(untrained):
    _, picture, _ = untrained
    steps = [(0, 0), (2, 0), (1, -1), (0, -2)]
    frames = np.stack([np.roll(picture, place, (0, 1)) for place in np.cumsum(steps, axis=0)])

    camera = np.zeros((1, 3, 1, 1, affine.SIZE), "float32")
    camera[0, 0, ..., 0] = -2  # The first step was the camera's.

    own, of_camera = past_velocities(backward_flows(tf.constant(frames[None, ..., None])), tf.constant(camera))

    expected = np.ravel([(0, -2), (1, -1)] + [(0, 0)] * (STEPS - 2))
    np.testing.assert_allclose(np.median(own[0, 0, 4:-4, 4:-4], axis=(0, 1)), expected, atol=0.1)
    np.testing.assert_array_equal(of_camera[0, 0, 0, 0, :, 0], [0, 0, 2, 0, 0, 0, 0])


def test_habits_are_the_same_in_every_direction_and_but_for_the_last_at_every_speed():
    velocities = draw(3, 1, 2, 2, STEPS, 2) - 0.5

    slow, fast = habits(5 * velocities), habits(20 * points.rotate(points.rotation(tf.ones(1)), velocities))

    np.testing.assert_allclose(fast[..., :-1], slow[..., :-1], atol=1e-3)
    np.testing.assert_allclose(fast[..., -1] - slow[..., -1], np.log(4), atol=1e-3)
    assert np.abs(slow[0] - slow[1]).max() > 0.5


@pytest.mark.parametrize("foreground", [0.0, 1.0])
def test_the_camera_zooms_and_rolls_either_layer_without_bending_it(untrained, foreground):
    generator, picture, context = untrained
    generator.renderer.out_colour.weights[1].assign([-10.0, 0.0])
    mask = foreground * tf.ones_like(context.mask)
    context = context._replace(mask=mask, mask_table=points.corner_table(mask))
    cells, field = Dynamics.start(context), FIXED + np.array([2, -1, 1.5, 1, -1, 1.5], "float32")
    poses = Poses(cells.hidden, cells.position, cells.angle, cells.scroll, field, FIRST, NO_GRAIN)

    drawn = generator.renderer.render(context, poses, [], None).frames[0, 0, ..., 0]

    inside = np.moveaxis(np.indices((40, 40)), 0, -1) + 12.5
    moved = (inside + affine.at(field, inside, (64, 64))[0, 0]) - 0.5
    found = ndimage.map_coordinates(drawn, np.moveaxis(moved, -1, 0))
    np.testing.assert_allclose(found, picture[12:52, 12:52], atol=0.1)


def test_grain_is_white_noise_that_training_cannot_make_strong():
    layer, noise = (
        grain.Grain(ModelOptions(), fine=2),
        np.random.default_rng(0).normal(size=(1, 1, 4, 4, grain.CHANNELS)),
    )
    layer.out_strengths.weights[1].assign([100.0, -100.0, 0.0])

    drawn = layer.draw(tf.zeros((1, 1, 16, 16, 2)), tf.constant(noise, "float32")).numpy()[0, 0, 0]

    assert drawn.std() == pytest.approx(0.08, rel=0.05)
    assert abs(np.corrcoef(drawn[1:].ravel(), drawn[:-1].ravel())[0, 1]) < 0.05
