"""A stride-1 convolution and its two gradients, each by its quickest route, for hand-written recurrences."""

import math
from typing import Any

import tensorflow as tf

from foreframe.utils.clip import Tensor


def forward(x: Tensor, kernel: Tensor) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H,W,O], with "same" padding."""
    size = kernel.shape[0]
    if size == 1:
        return _project(x, kernel)
    if _by_patches(x, kernel.shape):
        return _project(_patches(x, size, "SAME"), kernel)
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def mirror(kernel: Tensor) -> Tensor:
    """The kernel that `input_gradient` takes: [k,k,I,O] -> [k,k,O,I]."""
    return tf.transpose(tf.reverse(kernel, (0, 1)), (0, 1, 3, 2))


def input_gradient(upstream: Tensor, mirrored: Tensor) -> Tensor:
    """The gradient of `forward` for its input, as a forward convolution: [N,H,W,O] -> [N,H,W,I]."""
    size = mirrored.shape[0]
    if size == 1:
        return _project(upstream, mirrored)
    # An even kernel's odd pixel of padding changes sides.
    sides = [size // 2, (size - 1) // 2]
    padding = [[0, 0], sides, sides, [0, 0]]
    if _by_patches(upstream, mirrored.shape):
        return _project(_patches(tf.pad(upstream, padding), size, "VALID"), mirrored)
    return tf.nn.conv2d(upstream, mirrored, 1, padding)


def kernel_gradient(x: Tensor, upstream: Tensor, shape: Any) -> Tensor:
    """The gradient of `forward` for its kernel of this shape: [N,H,W,I], [N,H,W,O] -> [k,k,I,O]."""
    if shape[0] > 1 and not _by_patches(x, shape):
        return tf.compat.v1.nn.conv2d_backprop_filter(x, shape, upstream, (1, 1, 1, 1), "SAME")
    rows = tf.reshape(x if shape[0] == 1 else _patches(x, shape[0], "SAME"), (-1, math.prod(shape[:3])))
    return tf.reshape(tf.matmul(rows, tf.reshape(upstream, (-1, shape[3])), transpose_a=True), shape)


def _by_patches(x: Tensor, kernel_shape: Any) -> bool:
    """On a CPU, a convolution rearranges its kernel on every call; on a small map that is most of its time."""
    small = x.shape[1] * x.shape[2] <= 64 and math.prod(kernel_shape) >= 2**20
    return small and not tf.config.get_visible_devices("GPU")


def _patches(x: Tensor, size: int, padding: str) -> Tensor:
    return tf.image.extract_patches(x, (1, size, size, 1), (1, 1, 1, 1), (1, 1, 1, 1), padding)


def _project(x: Tensor, kernel: Tensor) -> Tensor:
    rows = tf.matmul(tf.reshape(x, (-1, x.shape[-1])), tf.reshape(kernel, (-1, kernel.shape[-1])))
    return tf.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))
