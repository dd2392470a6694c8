"""The standard baselines, against the papers' equations in NumPy and the sizes in OpenSTL's table."""

import keras
import numpy as np
import pytest
from scipy.ndimage import correlate
from scipy.special import erf, expit

from foreframe.models.baselines import gsta, recurrent
from foreframe.models.forecast import Forecaster
from foreframe.models.generators.base import Training
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.scaling import Scaling
from tests.models.networks import LAYOUT, draw, perturbed

MOVING_MNIST = Layout(context=10, horizon=10, height=64, width=64, channels=1)
# OpenSTL's ConvLSTM holds PredRNN's two output convolutions in each layer, and never calls them.
UNUSED = 4 * (5 * 5 + 1) * 256 * 128
X, HIDDEN, CELL, MEMORY = np.random.default_rng(0).normal(size=(4, 2, 6, 7, 3)).astype("float32")


def convolved(x, kernel):
    size = len(kernel)
    padded = np.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    return np.einsum(
        "bhwcij,ijco->bhwo", np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2)), kernel
    )


def gates(layer, first, second):
    """Each gate's W * first + U * second."""
    kernel = layer.kernel.numpy()
    return [
        convolved(first, one[:, :, :3]) + convolved(second, one[:, :, 3:])
        for one in np.split(kernel, kernel.shape[3] // 3, 3)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "millions", "unused"), [("convlstm", 15.0, UNUSED), ("predrnn", 23.8, 0), ("gsta", 46.8, 0)]
)
def test_the_parameters_are_as_published(name, millions, unused):
    generator = build_generator(MOVING_MNIST, ModelOptions(model=name))

    count = sum(np.prod(weight.shape) for weight in generator.trainable_weights)

    assert (count + unused) / 1e6 == pytest.approx(millions, abs=0.1)


def test_the_lstm_cell():
    layer = recurrent.LSTMCell(3, 3)
    i, f, g, o = gates(layer.gates, X, HIDDEN)
    cell = expit(f) * CELL + expit(i) * np.tanh(g)

    np.testing.assert_allclose(layer(X, HIDDEN, CELL, MEMORY), [expit(o) * np.tanh(cell), cell, MEMORY], atol=1e-5)


def test_the_spatiotemporal_cell():
    layer = recurrent.SpatiotemporalCell(3, 3)
    (i, f, g, o), (i_, f_, g_) = gates(layer.gates, X, HIDDEN), gates(layer.memory_gates, X, MEMORY)
    cell, memory = expit(f + 1) * CELL + expit(i) * np.tanh(g), expit(f_ + 1) * MEMORY + expit(i_) * np.tanh(g_)
    hidden = expit(o + gates(layer.read, cell, memory)[0]) * np.tanh(gates(layer.merge, cell, memory)[0])

    np.testing.assert_allclose(layer(X, HIDDEN, CELL, MEMORY), [hidden, cell, memory], atol=1e-5)


def test_the_gated_block():
    block, random = gsta.gated_block(3), np.random.default_rng(1)
    block.set_weights([random.uniform(0.1, 0.5, weight.shape) for weight in block.weights])
    weights = (layer.get_weights() for layer in block.layers if layer.weights)

    def norm(x):
        gamma, beta, mean, variance = next(weights)
        return gamma * (x - mean) / np.sqrt(variance + 1e-5) + beta

    def dense(x):
        kernel, bias = next(weights)
        return x @ kernel + bias

    def depthwise(x, dilation=1):
        kernel, bias = next(weights)
        spaced = np.zeros((dilation * (len(kernel) - 1) + 1,) * 2 + kernel.shape[2:3])
        spaced[::dilation, ::dilation] = kernel[..., 0]
        planes = [correlate(x[..., c], spaced[None, ..., c], mode="constant") for c in range(x.shape[-1])]
        return np.stack(planes, axis=-1) + bias

    def gelu(x):
        return x * (1 + erf(x / np.sqrt(2))) / 2

    shortcut = norm(X)
    values, gate = np.split(dense(depthwise(depthwise(gelu(dense(shortcut))), 3)), 2, axis=-1)
    attended = X + (dense(values * expit(gate)) + shortcut) * next(weights)[0]
    expected = attended + dense(gelu(depthwise(dense(norm(attended))))) * next(weights)[0]

    np.testing.assert_allclose(block(X), expected, rtol=1e-3, atol=1e-4)


def test_scheduled_sampling_feeds_true_frames_at_first_and_none_at_the_end():
    generator, frames = perturbed("convlstm", sampling_steps=100), draw(2, 6, 11, 18, 2)

    def drawn(step, future):
        with generator.in_training(Training(keras.ops.convert_to_tensor(step), future)):
            return Rollout(generator, Clip(frames)).draw(draw(2, 3, 1)).numpy()

    def depends_on_truth(step):
        return (drawn(step, frames[:, 3:]) != drawn(step, 1 - frames[:, 3:])).any(axis=(0, 2, 3, 4)).tolist()

    assert depends_on_truth(0) == [False, True, True]
    assert depends_on_truth(100) == [False] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["predrnn", "gsta"])
def test_a_baseline_forecasts_past_its_horizon_at_any_size(name):
    forecaster = Forecaster(perturbed(name, LAYOUT), Scaling())

    future = forecaster(Clip(draw(2, 3, 13, 9, 2).numpy()), [0, 1], horizon=5, samples=1, seed=1)

    assert future.shape == (2, 1, 5, 13, 9, 2)
    assert future[:, :, 3:].std() > 0
