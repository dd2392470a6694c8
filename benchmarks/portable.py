"""Smoothing, Sinkhorn and the published generator on either backend, checked against float64.

    KERAS_BACKEND=jax python -m benchmarks.portable

It needs only Keras, NumPy and one backend. Each part runs forward and backward, compiled. Its value, and its
slope along a random direction, must match a float64 NumPy version.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from benchmarks import float64
from benchmarks.stock_training import compiled
from benchmarks.timing import seconds
from foreframe.models import backends
from foreframe.models.layers import named_weights
from foreframe.models.objectives.divergence import squared_distances
from foreframe.models.objectives.sinkhorn import sinkhorn
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.smoothing import KernelSmoothing

_VALUE_TOLERANCE, _SLOPE_TOLERANCE = 1e-4, 2e-3
_random = np.random.default_rng(0)


def _differentiated(function: Callable[[list[Tensor]], Tensor]) -> Callable[[list[Tensor]], Any]:
    """A compiled function that returns the scalar and its gradients."""

    def value(named: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        found = function([named[str(index)] for index in range(len(named))])
        return found, found

    def run(inputs: list[Tensor]) -> Any:
        gradients, found = backends.active().gradient(value, {str(index): x for index, x in enumerate(inputs)})
        return found, [gradients[str(index)] for index in range(len(inputs))]

    return compiled(run)


def measure(name: str, ours: Callable[..., Tensor], exact: Callable[..., float], arrays: Sequence[np.ndarray]) -> bool:
    """Both functions take a list of arrays, and return a scalar."""
    run, inputs = _differentiated(ours), [ops.convert_to_tensor(array) for array in arrays]
    taken = seconds(lambda: ops.convert_to_numpy(run(inputs)[0]))
    value, gradients = run(inputs)
    gradients = [ops.convert_to_numpy(gradient).astype("float64") for gradient in gradients]
    # Leaning the direction towards the gradient keeps the slope away from 0, where no relative error exists.
    direction = [np.sign(g) * _random.random(g.shape) + _random.normal(size=g.shape) for g in gradients]
    above, below = (exact([a + sign * 1e-8 * d for a, d in zip(arrays, direction, strict=True)]) for sign in (1, -1))
    slope = sum(np.vdot(g, d) for g, d in zip(gradients, direction, strict=True))
    errors = (
        abs(2 * float(ops.convert_to_numpy(value)) / (above + below) - 1),
        abs(slope * 2e-8 / (above - below) - 1),
    )
    passed = errors[0] < _VALUE_TOLERANCE and errors[1] < _SLOPE_TOLERANCE
    verdict = f"value {errors[0]:.0e}   slope {errors[1]:.0e}   {'ok' if passed else 'WRONG'}"
    print(f"{name:52} {1e3 * taken:9.2f} ms   {verdict}", flush=True)
    return passed


def smoothing(shape: tuple[int, ...] = (8, 20, 64, 64, 3)) -> bool:
    """Whether 3D smoothing of clips of this shape is right, as training does it."""
    video, target = _random.random((2, *shape), "float32")
    return measure(
        f"3D smoothing {list(shape)}",
        lambda x: ops.mean(
            ops.square(KernelSmoothing("3d", matmul=backends.active().exact_matmul)(x[0], 2.0) - target)
        ),
        lambda x: np.mean(np.square(float64.smooth(x[0], 2.0) - target)),
        [video],
    )


def transport(batch: int = 64) -> bool:
    """Whether Sinkhorn is right."""
    return measure(
        f"Sinkhorn, 3 costs of {batch}x{batch}, 100 iterations",
        lambda x: ops.sum(sinkhorn(x[0], epsilon=0.8, iterations=100).value),
        lambda x: sum(float64.transport(cost, 0.8, 100) for cost in x[0]),
        [10 * _random.random((3, batch, batch), "float32")],
    )


def distances(batch: int = 8) -> bool:
    """Whether the distances between similar clips are right, which TensorFloat-32 would spoil."""
    real = _random.random((batch, 15 * 64 * 64), "float32")
    # Mostly each clip's distance from its own forecast, which is small beside the others.
    plan = np.eye(batch, dtype="float32") + 1e-3
    return measure(
        f"Distances between {batch} clips and their forecasts",
        lambda x: ops.sum(squared_distances(ops.convert_to_tensor(real), x[0]) * plan),
        lambda x: np.sum(np.square(real[:, None] - x[0]).sum(axis=2) * plan),
        [real + 0.1 * _random.standard_normal(real.shape, "float32")],
    )


def generator(side: int = 64, unit: int = 8, context: int = 5, horizon: int = 10) -> bool:
    """Whether the published generator is right."""
    layout = Layout(context=context, horizon=horizon, height=side, width=side, channels=3)
    network = build_generator(layout, ModelOptions(model="convlstm_unet", g_filter_size=unit, z_channels=16 * unit))
    weights = named_weights(network, "")
    frames = _random.random((2, context + horizon, side, side, 3), "float32")
    noise = _random.standard_normal((2, horizon, *network.noise_shape(side, side)), "float32")

    def ours(values: list[Tensor]) -> Tensor:
        with keras.StatelessScope(list(zip(weights.values(), values, strict=True))):
            rollout = Rollout(network, Clip(ops.convert_to_tensor(frames)), teacher_forced=True)
            return ops.mean(ops.square(rollout.draw(ops.convert_to_tensor(noise)) - frames[:, context:]))

    def exact(values: list[np.ndarray]) -> float:
        future = float64.generate(dict(zip(weights, values, strict=True)), frames, noise)
        return float(np.mean(np.square(future - frames[:, context:])))

    name = f"Generator, batch 2, {context}+{horizon} frames of {side}x{side}x3"
    return measure(name, ours, exact, [ops.convert_to_numpy(weight) for weight in weights.values()])


if __name__ == "__main__":
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # Here the generator, too, is held to full float32.
    print(f"{backends.start()}, {backends.in_use()}, Keras {keras.__version__}; relative errors against float64")
    sys.exit(not all([smoothing(), transport(), distances(), generator()]))
