"""Convolutions with "same" padding, by whichever route is quickest for their shape."""

import math
from typing import Any

import keras
from keras import ops

from foreframe.utils.clip import Tensor


def _by_patches(x: Tensor, kernel_shape: Any, stride: int) -> bool:
    """On a CPU, a convolution rearranges its kernel on every call; on a small map that is most of its time."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    small = x.shape[1] * x.shape[2] <= 64 * stride**2 and math.prod(kernel_shape) >= 2**20
    return small and not tf.config.get_visible_devices("GPU")


def _patches(x: Tensor, size: int, stride: int, padding: str = "SAME") -> Tensor:
    import tensorflow as tf

    return tf.image.extract_patches(x, (1, size, size, 1), (1, stride, stride, 1), (1, 1, 1, 1), padding)


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """One matrix product over the last axis: [..., I], [..., O] holding I * O numbers -> [..., O]."""
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), ops.reshape(kernel, (-1, kernel.shape[-1])))
    return ops.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))


def convolve(x: Tensor, kernel: Tensor, stride: int = 1, *, differentiable: bool = True) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H/stride,W/stride,O]. Without a gradient to take, more routes are open."""
    if kernel.shape[0] == 1 and stride == 1:
        return project(x, kernel)
    if not differentiable and _by_patches(x, kernel.shape, stride):
        return project(_patches(x, kernel.shape[0], stride), kernel)
    return ops.conv(x, kernel, strides=stride, padding="same")


def mirror(kernel: Tensor) -> Tensor:
    """The kernel that `input_gradient` takes: [k,k,I,O] -> [k,k,O,I]."""
    return ops.transpose(ops.flip(kernel, (0, 1)), (0, 1, 3, 2))


def input_gradient(upstream: Tensor, mirrored: Tensor) -> Tensor:
    """The gradient of a stride-1 `convolve` for its input, as a forward convolution. TensorFlow only."""
    import tensorflow as tf

    size = mirrored.shape[0]
    if size == 1:
        return project(upstream, mirrored)
    # An even kernel's odd pixel of padding changes sides.
    padding = [[0, 0], *[[size // 2, (size - 1) // 2]] * 2, [0, 0]]
    if _by_patches(upstream, mirrored.shape, 1):
        return project(_patches(tf.pad(upstream, padding), size, 1, "VALID"), mirrored)
    return tf.nn.conv2d(upstream, mirrored, 1, padding)


def kernel_gradient(x: Tensor, upstream: Tensor, shape: Any) -> Tensor:
    """The gradient of a stride-1 `convolve` for its kernel. TensorFlow only."""
    import tensorflow as tf

    if shape[0] > 1 and not _by_patches(x, shape, 1):
        return tf.compat.v1.nn.conv2d_backprop_filter(x, shape, upstream, (1, 1, 1, 1), "SAME")
    rows = tf.reshape(x if shape[0] == 1 else _patches(x, shape[0], 1), (-1, math.prod(shape[:3])))
    return tf.reshape(tf.matmul(rows, tf.reshape(upstream, (-1, shape[3])), transpose_a=True), shape)
