"""The tracks of the true future, and the loss that holds the samples of `tracks` to them."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from foreframe.models import backends
from foreframe.models.generators.tracks import FINE, supervision
from foreframe.models.generators.tracks.tracking import follow
from foreframe.models.objectives.batch import Batch
from foreframe.models.objectives.patch_energy import PatchEnergy
from foreframe.models.options import LossOptions, ModelOptions
from foreframe.models.rollout import build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.smoothing import KernelSmoothing

SIDE, START, SIZE = 64, 16, 16  # A square begins at START on both axes.
ON_SQUARE = (0, slice(None), *[slice(START // FINE + 1, (START + SIZE) // FINE - 1)] * 2)
LAYOUT = Layout(context=2, horizon=4, height=SIDE, width=SIDE, channels=1, kind="field")
OPTIONS = ModelOptions(model="tracks", g_filter_size=2)


@pytest.fixture(autouse=True)
def plain():
    with backends.plain():
        yield


def texture(seed):
    return 7 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), 2, mode="wrap")


def square():
    mask = np.zeros((SIDE, SIDE))
    mask[START : START + SIZE, START : START + SIZE] = 1
    return mask


def filmed(places):
    """[1,T,H,W,1]: a textured square at each of these shifts, over a background that stands still."""
    frames = [np.where(np.roll(square(), at, (0, 1)), np.roll(texture(1), at, (0, 1)), texture(0)) for at in places]
    return tf.constant(np.stack(frames)[None, ..., None], "float32")


def followed(future, layer):
    layer = tf.constant(layer[None, None, ..., None], "float32")
    return follow(filmed([(0, 0)]), future, layer, tf.zeros((1, 1, SIDE // FINE, SIDE // FINE, 2)), reach=1.0)


def test_a_thing_is_followed_as_it_speeds_up_and_turns_back_and_the_background_stays():
    places = [(1, 1), (2, 3), (4, 6), (6, 10), (7, 14), (7, 17), (6, 19), (4, 20)]

    front, behind = (followed(filmed(places), layer) for layer in (square(), 1 - square()))

    np.testing.assert_allclose(np.median(front.shift[ON_SQUARE], axis=(1, 2)), places, atol=1)
    assert np.abs(front.shift[ON_SQUARE] - np.array(places)[:, None, None]).mean() < 0.5
    assert np.min(front.trust[ON_SQUARE]) > 0.5
    np.testing.assert_allclose(behind.shift[0, :, 12:], 0, atol=0.1)


@pytest.mark.parametrize("spin", [-0.15, 0.08])
def test_a_turning_thing_is_followed_also_past_a_right_angle(spin):
    centre, angles = (START + SIZE / 2 - 0.5) * (1 + 1j), spin * np.arange(1, 15)
    pixels, fine = (np.tensordot([1, 1j], np.indices((side, side)), 1) for side in (SIDE, SIDE // FINE))

    def turned(angle):
        sources = centre + (pixels - centre) * np.exp(-1j * angle)
        inside, front = (ndimage.map_coordinates(x, [sources.real, sources.imag]) for x in (square(), texture(1)))
        return texture(0) + inside * (front - texture(0))

    found = followed(tf.constant(np.stack([turned(angle) for angle in angles])[None, ..., None], "float32"), square())

    true = (FINE * fine + (FINE - 1) / 2 * (1 + 1j) - centre) * (np.exp(1j * angles) - 1)[:, None, None]
    on_square = (slice(None), *[slice(START // FINE, (START + SIZE) // FINE)] * 2)
    errors = np.abs(found.shift.numpy()[0] @ [1, 1j] - true)[on_square] / np.abs(true[on_square])
    assert np.median(errors) < 0.2  # A corner can be lost. Windows that only shift miss by most of the way.


def test_a_point_that_was_hidden_is_never_trusted_again():
    future = filmed([(0, 0)] * 3).numpy()
    future[0, 1] += 3

    trust = followed(tf.constant(future), square()).trust[ON_SQUARE]

    assert np.min(trust[0]) > 0.5
    assert np.max(trust[1:]) < 0.05


def test_nothing_is_trusted_in_a_plain_picture():
    ones = tf.ones((1, 1, 16, 16, 1))

    found = follow(ones, tf.ones((1, 3, 16, 16, 1)), ones, tf.zeros((1, 1, 4, 4, 2)), reach=1.0)

    np.testing.assert_array_equal(found.trust, 0)
    np.testing.assert_allclose(found.shift, 0, atol=1e-6)


def test_the_motion_loss_still_grows_once_a_sample_has_missed_by_more_than_the_thing_is_wide():
    places = np.array([(0, 1), (0, 2), (0, 3), (0, 4)])
    context = build_generator(LAYOUT, OPTIONS).encoder.encode(filmed([(0, -1), (0, 0)]), [])
    context = context._replace(mask=tf.constant(square()[None, None, ..., None], "float32"))
    front, behind = (followed(filmed(places), layer) for layer in (square(), 1 - square()))

    def loss(miss):
        shifts = tf.constant(np.broadcast_to((places + miss)[:, None, None], (2, 4, 16, 16, 2)), "float32")
        return float(supervision._motion_loss(context, shifts, tf.zeros((2, 4, 8, 8, 2)), front, behind))

    assert 2 * loss(0) < loss(2) < loss(SIZE + 4) < 0.6 * loss(2 * SIZE + 8)


@pytest.mark.parametrize("masked", [False, True])
def test_the_objective_adds_the_weighted_loss_unless_the_data_has_gaps(masked):
    layout, frames = dataclasses.replace(LAYOUT, masked=masked), filmed([(0, time) for time in range(-1, 5)])
    generator, clip = build_generator(layout, OPTIONS), Clip(frames, mask=tf.ones_like(frames) if masked else None)

    def loss(weight):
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
        return PatchEnergy(layout, LossOptions(track_weight=weight), OPTIONS).loss(generator, batch)

    without, weighted = loss(0.0), loss(2.0)

    assert ("tracking" in weighted.metrics) != masked
    assert float(weighted.value - without.value) == pytest.approx(
        2 * float(weighted.metrics.get("tracking", 0)), abs=1e-5
    )
