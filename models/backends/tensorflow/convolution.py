"""A stride-1 convolution and its two gradients, as matrix products (im2col) where the map is tiny.

With both gradients on a CPU, a 3x3 convolution of [8,4,4,96] takes 1.5 ms this way and 2.3 ms in `ops.conv`. Without
AVX-512, one of [16,2,9,64] takes 1.9 ms against 60 ms. From 8x8 up the built-in one is faster.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from foreframe.models.backends import active
from foreframe.utils.clip import Tensor


def conv2d(x: Tensor, kernel: Tensor, stride: int, padding: Any) -> Tensor:
    """`tf.nn.conv2d`, with a batch of one image doubled: without AVX-512, oneDNN is a hundred times slower on one."""
    if x.shape[0] not in (None, 1) or active().has_accelerator():
        return tf.nn.conv2d(x, kernel, stride, padding)
    count = x.shape[0] or tf.shape(x)[0]
    several = tf.concat([x, x[: tf.maximum(2 - count, 0)]], axis=0)
    found = tf.nn.conv2d(several, kernel, stride, padding)[:count]
    return tf.ensure_shape(found, (x.shape[0], *found.shape[1:]))


def forward(x: Tensor, kernel: Tensor) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H,W,O], with "same" padding."""
    size = kernel.shape[0]
    if size == 1:
        return _project(x, kernel)
    if _by_patches(x, kernel.shape):
        return _project(_patches(x, size, before=(size - 1) // 2), kernel)
    return conv2d(x, kernel, 1, "SAME")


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
    if _by_patches(upstream, mirrored.shape):
        return _project(_patches(upstream, size, before=sides[0]), mirrored)
    return conv2d(upstream, mirrored, 1, [[0, 0], sides, sides, [0, 0]])


def kernel_gradient(x: Tensor, upstream: Tensor, shape: Any) -> Tensor:
    """The gradient of `forward` for its kernel of this shape: [N,H,W,I], [N,H,W,O] -> [k,k,I,O]."""
    size = shape[0]
    if size > 1 and not _by_patches(x, shape):
        return tf.compat.v1.nn.conv2d_backprop_filter(x, shape, upstream, (1, 1, 1, 1), "SAME")
    rows = tf.reshape(x if size == 1 else _patches(x, size, before=(size - 1) // 2), (-1, math.prod(shape[:3])))
    return tf.reshape(tf.matmul(rows, tf.reshape(upstream, (-1, shape[3])), transpose_a=True), shape)


def with_gradients(x: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
    """`forward` and its backward function, for `with_own_gradient`."""

    def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        return input_gradient(upstream, mirror(kernel)), kernel_gradient(x, upstream, kernel.shape)

    return forward(x, kernel), gradients


def faster_than_builtin(x: Tensor, kernel_shape: Any) -> bool:
    """Whether `with_gradients` is quicker than TensorFlow's own convolution and gradients."""
    return kernel_shape[0] == 3 and _by_patches(x, kernel_shape)


def _by_patches(x: Tensor, kernel_shape: Any) -> bool:
    """On a CPU, a convolution rearranges its kernel on every call; on a small map that is most of its time."""
    (height, width), pixels = x.shape[1:3], 64 if math.prod(kernel_shape) >= 2**20 else 16
    # oneDNN is also many times slower on a map that is narrower than a 3x3 kernel.
    return (height * width <= pixels or min(height, width) < 3) and not active().has_accelerator()


def _patches(x: Tensor, size: int, *, before: int) -> Tensor:
    """The window around each pixel, starting `before` rows and columns earlier: -> [N,H,W,size*size*C].

    A gather copies whole pixels, and so takes half the time of `tf.image.extract_patches`.
    """
    _, height, width, depth = x.shape
    sides, line = (before, size - 1 - before), width + size - 1
    pixels = tf.reshape(tf.pad(x, ((0, 0), sides, sides, (0, 0))), (-1, (height + size - 1) * line, depth))
    row, column, down, right = np.indices((height, width, size, size), "int32")
    squares = tf.gather(pixels, ((row + down) * line + column + right).reshape(-1), axis=1)
    return tf.reshape(squares, (-1, height, width, size * size * depth))


def _project(x: Tensor, kernel: Tensor) -> Tensor:
    rows = tf.matmul(tf.reshape(x, (-1, x.shape[-1])), tf.reshape(kernel, (-1, kernel.shape[-1])))
    return tf.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))
