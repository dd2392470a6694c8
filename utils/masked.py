"""Moments, normalisation and padding for values with gaps. NaN and infinities count as missing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.utils.clip import Tensor


class Moments(NamedTuple):
    """Statistics of the finite entries. All three have the shape that the reduction leaves."""

    valid: Tensor  # how many entries were finite
    mean: Tensor
    variance: Tensor


def nan_moments(x: Tensor, axes: Sequence[int], *, keepdims: bool = False) -> Moments:
    """Mean and population variance of the finite entries over `axes`; NaN where there are none."""
    count, mean, variance = _finite_moments(ops.convert_to_tensor(x), tuple(axes))
    moments = (count, ops.where(count > 0, mean, np.nan), ops.where(count > 0, variance, np.nan))
    return Moments(*(value if keepdims else ops.squeeze(value, tuple(axes)) for value in moments))


def _finite_moments(x: Tensor, axes: tuple[int, ...]) -> Moments:
    """Gives 0 for an empty slice, so that no NaN can enter a gradient. Reduced axes are kept."""
    valid = ops.isfinite(x)
    count = ops.sum(ops.cast(valid, x.dtype), axes, keepdims=True)
    x = ops.where(valid, x, 0.0)
    mean = ops.sum(x, axes, keepdims=True) / ops.maximum(count, 1.0)
    squares = ops.square(ops.where(valid, x - mean, 0.0))
    return Moments(count, mean, ops.sum(squares, axes, keepdims=True) / ops.maximum(count, 1.0))


@keras.saving.register_keras_serializable(package="foreframe")
class NanBatchNormalization(keras.layers.Layer):
    """Batch normalisation per channel (the last axis) in which missing entries stay missing."""

    def __init__(self, *, decay: float = 0.999, epsilon: float = 1e-3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.decay, self.epsilon = decay, epsilon

    def build(self, input_shape: tuple[int, ...]) -> None:
        """Makes the scale, the offset and the running moments, each [C]."""
        shape = input_shape[-1:]
        self.gamma = self.add_weight(shape, "ones", name="gamma")
        self.beta = self.add_weight(shape, "zeros", name="beta")
        self.running_mean = self.add_weight(shape, "zeros", trainable=False, name="running_mean")
        self.running_variance = self.add_weight(shape, "ones", trainable=False, name="running_variance")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        """[...,C] -> [...,C]. Training uses the batch's own moments, and updates the running ones."""
        mean, variance = self.running_mean, self.running_variance
        if training:
            moments = _finite_moments(x, tuple(range(len(x.shape) - 1)))
            count, mean, variance = (ops.reshape(value, (-1,)) for value in moments)
            for running, batch in ((self.running_mean, mean), (self.running_variance, variance)):
                running.assign(ops.where(count > 0, self.decay * running + (1 - self.decay) * batch, running))
        valid = ops.isfinite(x)
        z = (ops.where(valid, x, 0.0) - mean) * ops.rsqrt(variance + self.epsilon)
        return ops.where(valid, self.gamma * z + self.beta, np.nan)

    def inverse(self, z: Tensor, moments: Moments | None = None) -> Tensor:
        """Undoes an evaluation call or, given that batch's `nan_moments`, a training call."""
        mean, variance = (self.running_mean, self.running_variance) if moments is None else moments[1:]
        valid = ops.isfinite(z)
        x = (ops.where(valid, z, 0.0) - self.beta) * ops.sqrt(variance + self.epsilon) / self.gamma + mean
        return ops.where(valid, x, np.nan)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, from which Keras rebuilds a saved layer."""
        return {**super().get_config(), "decay": self.decay, "epsilon": self.epsilon}


def replicate_pad(x: Tensor, *, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
    """Repeats the edge cells of [..., H, W, C] by (before, after) on each axis. 0 changes nothing."""
    for axis, (before, after) in ((len(x.shape) - 3, rows), (len(x.shape) - 2, columns)):
        if before or after:
            sources = np.clip(np.arange(-before, x.shape[axis] + after), 0, x.shape[axis] - 1)
            x = ops.take(x, sources.astype("int32"), axis=axis)
    return x
