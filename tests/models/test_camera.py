"""How `tracks` measures the camera's motion, takes it out of the context, and forecasts it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from foreframe.models import backends
from foreframe.models.generators.tracks import FINE, affine, camera
from foreframe.models.generators.tracks.stabilising import camera_motion, stabilised
from foreframe.models.generators.tracks.trajectories import STEPS, backward_flows
from foreframe.models.layers import points
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from tests.models.networks import draw

SIZE = 48, 64
PIXELS = np.moveaxis(np.indices(SIZE), 0, -1) + 0.5


@pytest.fixture(autouse=True)
def plain():
    with backends.plain():
        yield


def as_field(values):
    return np.array(values, "float32").reshape(1, 1, 1, 1, affine.SIZE)


def texture(seed):
    picture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(128, 128)), 1.5)
    return picture / picture.std()


def filmed(backward, count):
    """Frames [1,count,H,W,1], each of which shows at a place what the one before showed where `backward` leads."""
    places, frames = PIXELS, []
    for _ in range(count):
        frames.append(ndimage.map_coordinates(texture(0), np.moveaxis(places, -1, 0) + 32))
        places = places + affine.at(as_field(backward), places, SIZE)[0, 0]
    return np.array(frames, "float32")[None, ..., None]


def with_square(frames, side):
    """A textured square crosses them, two pixels a frame."""
    frames = frames.copy()
    for time in range(frames.shape[1]):
        frames[0, time, 12 : 12 + side, 16 + 2 * time : 16 + 2 * time + side, 0] = texture(1)[:side, :side]
    return frames


def measured(frames):
    return camera_motion(backward_flows(tf.constant(frames)), tf.constant(frames)).numpy()


def test_a_fit_recovers_a_field_whatever_the_weights():
    field, weights = draw(2, 3, 1, 1, affine.SIZE) - 0.5, draw(2, 1, 12, 16, 1, seed=1) ** 4
    places = points.centres(weights, FINE)

    np.testing.assert_allclose(affine.fit(affine.at(field, places, SIZE), weights, places, SIZE), field, atol=0.01)


def test_the_inverse_leads_back():
    field = 8 * draw(2, 3, 1, 1, affine.SIZE) - 4

    moved = PIXELS + affine.at(field, PIXELS, SIZE)

    np.testing.assert_allclose(moved + affine.at(affine.inverse(field, SIZE), moved, SIZE) - PIXELS, 0, atol=1e-3)


@pytest.mark.parametrize(
    "backward", [(0.05, -0.1, 0, 0, 0, 0), (-1.5, 2, 0, 0, 0, 0), (0, 0, 0.3, 0, 0, 0.3), (0.4, 0, 0, 0.3, -0.3, 0)]
)
def test_pan_zoom_and_roll_are_measured_past_a_thing_that_moves(backward):
    found = measured(with_square(filmed(backward, 4), 14))

    np.testing.assert_allclose(found[0, :, 0, 0], [backward] * 3, atol=0.015 + 0.03 * np.abs(backward).max())


@pytest.mark.parametrize("contrast", [0, 1])
def test_a_large_thing_before_a_fixed_camera_is_no_camera_even_on_a_plain_ground(contrast):
    assert not measured(with_square(contrast * filmed([0] * 6, 4), 24)).any()


def test_a_cut_is_no_motion_of_the_camera():
    frames = filmed((1, 1, 0, 0, 0, 0), 8)
    frames[0, 0, ..., 0] = texture(2)[: SIZE[0], : SIZE[1]]

    found = measured(frames)[0, :, 0, 0]

    assert not found[0].any()
    np.testing.assert_allclose(found[1:], [(1, 1, 0, 0, 0, 0)] * 6, atol=0.1)


def test_stabilised_frames_show_the_last_one_also_where_they_did_not_reach():
    backward = (1.3, -2, 0.2, 0.1, -0.1, 0.2)
    frames = filmed(backward, 4)

    errors = stabilised(tf.constant(frames), tf.constant(np.tile(as_field(backward), (1, 3, 1, 1, 1)))) - frames[:, -1:]

    assert np.abs(errors).mean() < 0.02 < 0.5 < np.abs(frames - frames[:, -1:]).mean()
    assert np.abs(errors).max() < 0.6


def path(past, frames):
    """The fields [frames,6] that a camera with random weights samples after the velocities [STEPS,6]."""
    layer, random = camera.Camera(ModelOptions(), cell=4), np.random.default_rng(0)
    for weight in layer.weights:
        weight.assign(0.2 * random.normal(size=weight.shape))
    course = layer.course(tf.constant(past[None, None, None, None], "float32"), tf.ones((1, 1, 2, 2, 4)))
    state, fields = camera.start(course), []
    for noise in random.normal(size=(frames, 1, 1, 1, 1, camera.CHANNELS)).astype("float32"):
        state, field = camera.advance(course, state, noise, noise)
        fields.append(camera.limited(field, SIZE).numpy().ravel())
    return np.array(fields)


def test_a_fixed_camera_stays_exactly_fixed():
    assert not path(np.zeros((STEPS, affine.SIZE)), 5).any()


def test_a_wild_camera_never_folds_the_picture():
    slopes = path(5 * np.random.default_rng(1).normal(size=(STEPS, affine.SIZE)), 60)[:, 2:] / affine.radius(SIZE)

    assert np.abs(slopes).max() > 0.4
    assert np.linalg.det(np.eye(2) + slopes.reshape(-1, 2, 2)).min() > 0.09


@pytest.mark.parametrize(("kind", "pace"), [("picture", 1), ("field", 0)])
def test_only_pictures_have_a_camera(kind, pace):
    layout = Layout(context=8, horizon=1, height=SIZE[0], width=SIZE[1], channels=1, kind=kind)
    generator = build_generator(layout, ModelOptions(model="tracks", g_filter_size=2))

    context = generator.encoder.encode(tf.constant(filmed((0, 1, 0, 0, 0, 0), 8)), [])

    assert context.camera_pace.numpy().item() == pytest.approx(pace, abs=0.1)


def test_a_pan_goes_on_before_any_training():
    keras.utils.set_random_seed(0)
    layout = Layout(context=4, horizon=2, height=SIZE[0], width=SIZE[1], channels=1, kind="picture")
    generator = build_generator(layout, ModelOptions(model="tracks", g_filter_size=2))
    frames = 0.5 + 0.1 * filmed((0.5, -1, 0, 0, 0, 0), 6)

    future = Rollout(generator, Clip(tf.constant(frames))).draw(tf.zeros((1, 2, *generator.noise_shape(*SIZE))))

    assert np.abs(future - frames[:, 4:]).mean() < 0.5 * np.abs(frames[:, 3:4] - frames[:, 4:]).mean()
