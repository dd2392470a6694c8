import numpy as np
import pytest
import tensorflow as tf

from foreframe.utils.clip import Clip
from foreframe.utils.masked import NanBatchNormalization, nan_moments, replicate_pad
from foreframe.utils.scaling import Scaling

X = np.array([[10, 1, np.nan], [12, 5, np.nan], [np.nan, 2, np.nan], [np.inf, 9, np.nan]], "float32")
CLEAN = np.where(np.isfinite(X), X, np.nan)


def test_missing_entries_are_not_counted_as_zeros():
    np.testing.assert_allclose(nan_moments(X, [0]).variance, [1, 9.6875, np.nan])


@pytest.mark.parametrize("training", [True, False])
def test_the_inverse_is_exact(training):
    layer = NanBatchNormalization(epsilon=0.5)
    layer.build(X.shape)
    layer.set_weights([np.float32([2, -1, 3]), np.float32([1, 4, 0]), np.float32([9, 3, 0]), np.float32([2, 7, 1])])

    restored = layer.inverse(layer(X, training=training), nan_moments(X, [0]) if training else None)

    np.testing.assert_allclose(restored, CLEAN, rtol=1e-5)


def test_an_empty_channel_spoils_neither_state_nor_gradients():
    layer, x = NanBatchNormalization(decay=0.5), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        z = layer(x, training=True)
        loss = tf.reduce_sum(tf.exp(tf.where(np.isfinite(X), z, 0.0)))
    d_x, d_beta = tape.gradient(loss, [x, layer.beta])

    np.testing.assert_allclose(layer.running_mean, [5.5, 2.125, 0])
    assert np.isfinite(d_x).all()
    assert not d_x.numpy()[~np.isfinite(X)].any()
    assert (d_beta.numpy() != 0).tolist() == [True, True, False]


@pytest.mark.parametrize("rows", [(0, 0), (2, 1)])
def test_replicate_padding(rows):
    x = np.arange(24.0).reshape(1, 3, 4, 2)

    np.testing.assert_array_equal(
        replicate_pad(x, rows=rows, columns=(0, 3)), np.pad(x, [(0, 0), rows, (0, 3), (0, 0)], "edge")
    )


@pytest.mark.parametrize("log_scale", [0, 0.5])
def test_scaling_standardises_valid_cells_and_never_clips(log_scale):
    frames = np.random.default_rng(0).normal(3, 4, (4, 3, 5, 5, 2)).astype("float32")
    mask = (np.random.default_rng(1).random(frames.shape) > 0.3).astype("float32")
    clip = Clip(np.where(mask > 0, frames, 1e9), mask)

    scaling = Scaling.measure([clip], bounded=False, log_scale=log_scale, action_clip=0)

    seen = scaling.normalise(clip).frames[mask > 0]
    assert (seen.mean(), seen.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(scaling.restore(scaling.normalise(Clip(50 * frames)).frames), 50 * frames, rtol=1e-4)
