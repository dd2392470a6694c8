"""Smoothing, Sinkhorn and the published generator on any Keras backend, checked against float64.

    KERAS_BACKEND=jax python -m benchmarks.portable

It needs only Keras, NumPy and one backend. Each part runs forward and backward, compiled where the
backend can. Its value, and its slope along a random direction, must match a float64 NumPy version.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from benchmarks import float64
from benchmarks.timing import seconds
from foreframe.models.layers import named_weights
from foreframe.models.objectives.sinkhorn import sinkhorn
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.smoothing import KernelSmoothing

_VALUE_TOLERANCE, _SLOPE_TOLERANCE = 1e-4, 2e-3
_random = np.random.default_rng(0)


def _device() -> str:
    """Also turns TensorFloat-32 off, as training does."""
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        return f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"
    if keras.backend.backend() == "torch":
        import torch

        torch.backends.cudnn.allow_tf32 = False
        return f"{torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU'}, PyTorch {torch.__version__}"
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    return f"{'GPU' if tf.config.get_visible_devices('GPU') else 'CPU'}, TensorFlow {tf.__version__}"


def _differentiated(function: Callable[[list[Tensor]], Tensor]) -> Callable[[list[Tensor]], Any]:
    """A function that returns the scalar and its gradients."""
    if keras.backend.backend() == "jax":
        import jax

        compiled = jax.jit(jax.value_and_grad(function))
        return lambda inputs: jax.block_until_ready(compiled(inputs))
    if keras.backend.backend() == "torch":
        import torch

        def run_torch(inputs: list[Tensor]) -> Any:
            value = function([tensor.requires_grad_() for tensor in inputs])
            return value, torch.autograd.grad(value, inputs)

        return run_torch
    import tensorflow as tf

    def run(inputs: list[Tensor]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = function(inputs)
        return value, tape.gradient(value, inputs)

    return tf.function(run, autograph=False)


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
    video, target = _random.random((2, *shape), "float32")
    return measure(
        f"3D smoothing {list(shape)}",
        lambda x: ops.mean(ops.square(KernelSmoothing("3d")(x[0], 2.0) - target)),
        lambda x: np.mean(np.square(float64.smooth(x[0], 2.0) - target)),
        [video],
    )


def transport(batch: int = 64) -> bool:
    return measure(
        f"Sinkhorn, 3 costs of {batch}x{batch}, 100 iterations",
        lambda x: ops.sum(sinkhorn(x[0], epsilon=0.8, iterations=100).value),
        lambda x: sum(float64.transport(cost, 0.8, 100) for cost in x[0]),
        [10 * _random.random((3, batch, batch), "float32")],
    )


def generator(side: int = 64, unit: int = 8, context: int = 5, horizon: int = 10) -> bool:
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
    print(f"{_device()}, Keras {keras.__version__}; forward and backward; relative errors against float64")
    sys.exit(not all([smoothing(), transport(), generator()]))
