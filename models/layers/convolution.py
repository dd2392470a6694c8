"""Convolutions with "same" padding. One of size 1 is a plain matrix product, which is quicker."""

from keras import ops

from foreframe.models.backends import tuned
from foreframe.utils.clip import Tensor


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """One matrix product over the last axis: [..., I], [..., O] holding I * O numbers -> [..., O]."""
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), ops.reshape(kernel, (-1, kernel.shape[-1])))
    return ops.reshape(rows, (-1, *x.shape[1:-1], kernel.shape[-1]))


def convolve(x: Tensor, kernel: Tensor, stride: int = 1, *, differentiable: bool = True) -> Tensor:
    """[N,H,W,I], [k,k,I,O] -> [N,H/stride,W/stride,O]. Without a gradient to take, more routes are open."""
    if kernel.shape[0] == 1 and stride == 1:
        return project(x, kernel)
    if not differentiable and stride == 1 and tuned():
        from foreframe.models.backends.tensorflow.convolution import forward

        return forward(x, kernel)
    if (kernel.shape[0], stride) == (3, 1) and min(x.shape[1:3]) < 3:
        # oneDNN is many times slower with "same" padding on a map that is smaller than its kernel.
        return ops.conv(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), kernel)
    return ops.conv(x, kernel, strides=stride, padding="same")
