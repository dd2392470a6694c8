"""Convolutions with "same" padding. One of size 1, or of a tiny map, is a matrix product, which is quicker."""

from keras import ops

from foreframe.models.backends import in_use, tuned, with_own_gradient
from foreframe.utils.clip import Tensor


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """One matrix product over the last axis: [..., I], [..., O] holding I * O numbers -> [..., O]."""
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), ops.reshape(kernel, (-1, kernel.shape[-1])))
    return ops.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))


def convolve(x: Tensor, kernel: Tensor, stride: int = 1, *, differentiable: bool = True) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H/stride,W/stride,O]. Without a gradient to take, more routes are open."""
    if kernel.shape[0] == 1 and stride == 1:
        return project(x, kernel)
    if stride == 1 and tuned():
        from foreframe.models.backends.tensorflow import convolution

        if not differentiable:
            return convolution.forward(x, kernel)
        if convolution.beats_stock(x, kernel.shape):
            return with_own_gradient(convolution.with_gradients)(x, kernel)
    height, width = x.shape[1:3]
    if (kernel.shape[0], stride) == (3, 1) and (min(height, width) < 3 or height * width <= 16):
        # On a CPU, a convolution of so small a map is many times slower than this one product.
        padded = ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        taps = [padded[:, down : down + height, right : right + width] for down in range(3) for right in range(3)]
        return project(ops.concatenate(taps, axis=-1), kernel)
    if in_use() == "tensorflow":
        from foreframe.models.backends.tensorflow.convolution import conv2d

        return conv2d(x, kernel, stride, "SAME")
    return ops.conv(x, kernel, strides=stride, padding="same")
