"""Residual blocks whose sum stays in float32 at every precision."""

import keras
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.layers.blocks import Conv
from foreframe.models.layers.shapes import cut
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor
from foreframe.utils.masked import replicate_pad

_HEADS = 4


def rms_norm(x: Tensor) -> Tensor:
    """Scales [...,C] to a root mean square of 1 over channels."""
    return x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + 1e-4)


def absolute(x: Tensor) -> Tensor:
    """`ops.abs`, but with a slope of 0 at 0 on both backends."""
    return x * ops.stop_gradient(ops.sign(x))


@fused
def _modulated_norm(x: Tensor, modulation: Tensor) -> Tensor:
    scale, shift = ops.split(modulation, 2, axis=-1)
    return rms_norm(x) * (1 + scale) + shift


class Linear(Conv):
    """A convolution with a float32 result, which at first is about `gain` times as large as its input."""

    def __init__(self, options: ModelOptions, inputs: int, outputs: int, *, size: int = 1, gain: float = 1.0) -> None:
        initializer = keras.initializers.RandomNormal(stddev=gain / (size * inputs**0.5)) if gain else "zeros"
        super().__init__(options, inputs, outputs, size=size, initializer=initializer)

    def call(self, *inputs: Tensor) -> Tensor:
        """[B,T,H,W,...] each -> [B,T,H,W,outputs]."""
        return ops.cast(super().call(*inputs), "float32")


class Residual(keras.layers.Layer):
    """Adds two convolutions of its normalised input to it. The first is 3x3, and the second of `size`."""

    def __init__(self, options: ModelOptions, depth: int, *, size: int = 3) -> None:
        super().__init__(autocast=False)
        self.first = Linear(options, depth, depth, size=3, gain=1.4)
        self.second = Linear(options, depth, depth, size=size, gain=0.3)

    def call(self, x: Tensor, modulation: Tensor | None = None) -> Tensor:
        """[B,T,H,W,depth] -> the same. A modulation [B,T,1,1,2*depth] scales and shifts the norm."""
        normalised = rms_norm(x) if modulation is None else _modulated_norm(x, modulation)
        return x + self.second(ops.leaky_relu(self.first(normalised), 0.1))


class Attention(keras.layers.Layer):
    """Adds self-attention, so that distant parts of an object can agree. A frame beyond `tile` is taken in tiles."""

    def __init__(self, options: ModelOptions, depth: int, *, tile: tuple[int, int]) -> None:
        super().__init__(autocast=False)
        self.tile = tile
        self.project, self.merge = Linear(options, depth, 3 * depth), Linear(options, depth, depth, gain=0.1)

    def call(self, x: Tensor) -> Tensor:
        """[B,T,H,W,depth] -> the same."""
        frames, height, width, depth = x.shape[1:]
        high, wide = min(height, self.tile[0]), min(width, self.tile[1])
        padded = replicate_pad(self.project(rms_norm(x)), rows=(0, -height % high), columns=(0, -width % wide))
        rows, columns = padded.shape[2] // high, padded.shape[3] // wide
        tiles = ops.swapaxes(ops.reshape(padded, (-1, high, columns, wide * 3 * depth)), 1, 2)
        heads = ops.reshape(tiles, (-1, high * wide, _HEADS, 3 * depth // _HEADS))
        queries, keys, values = ops.split(ops.transpose(heads, (0, 2, 1, 3)), 3, axis=-1)
        logits = ops.matmul(queries, ops.swapaxes(keys, 2, 3)) * (depth / _HEADS) ** -0.5
        # `ops.softmax` warns about a frame of one place.
        mixed = ops.matmul(ops.exp(logits - ops.logsumexp(logits, axis=-1, keepdims=True)), values)
        tiles = ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, columns, high, wide * depth))
        whole = ops.reshape(ops.swapaxes(tiles, 1, 2), (-1, frames, rows * high, columns * wide, depth))
        return x + self.merge(cut(whole, height, width))
