"""Convolutions with "same" padding. A 1x1 kernel, or on a CPU a 3x3 kernel on a tiny map, runs as a matrix product.

With the gradient on a CPU, the 1x1 product takes 1.8 ms where `ops.conv` takes 2.4 ms, at [32,16,16,32].
`backends/tensorflow/convolution.py` has the figures for tiny maps.
"""

from keras import ops

from foreframe.models.backends import active, in_use, tuned, with_own_gradient
from foreframe.utils.clip import Tensor


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """One matrix product over the last axis: [...,I] and a kernel of I*O numbers [...,O] -> [...,O]."""
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), ops.reshape(kernel, (-1, kernel.shape[-1])))
    return ops.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))


def convolve(x: Tensor, kernel: Tensor, stride: int = 1, *, differentiable: bool = True) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H/stride,W/stride,O]. With `differentiable=False` the result may have no gradient."""
    if kernel.shape[0] == 1 and stride == 1:
        return project(x, kernel)
    if stride == 1 and tuned():
        from foreframe.models.backends.tensorflow import convolution

        if not differentiable:
            return convolution.forward(x, kernel)
        if convolution.faster_than_builtin(x, kernel.shape):
            return with_own_gradient(convolution.with_gradients)(x, kernel)
    height, width = x.shape[1:3]
    tiny = min(height, width) < 3 or height * width <= 16
    if (kernel.shape[0], stride) == (3, 1) and tiny and not active().has_accelerator():
        padded = ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        shifted = [padded[:, down : down + height, right : right + width] for down in range(3) for right in range(3)]
        return project(ops.concatenate(shifted, axis=-1), kernel)
    if in_use() == "tensorflow":
        from foreframe.models.backends.tensorflow.convolution import conv2d

        return conv2d(x, kernel, stride, "SAME")
    return ops.conv(x, kernel, strides=stride, padding="same")
