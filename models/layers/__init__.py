"""Layers that act on whole clips [B,T,H,W,C], so that all frames go through one convolution."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from foreframe.models.backend import fused, recomputed, tuned, with_own_gradient
from foreframe.models.layers.convolution import convolve
from foreframe.models.layers.recurrence import Cell, State, recur
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor
from foreframe.utils.masked import replicate_pad

NORM_EPSILON = 1e-3


def per_frame(function: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
    """Applies a function of images [N,H,W,C] to clips [B,T,H,W,C]."""
    images = function(ops.reshape(clips, (-1, *clips.shape[2:])))
    return ops.reshape(images, (-1, clips.shape[1], *images.shape[1:]))


def spread(x: Tensor, like: Tensor) -> Tensor:
    """Repeats [B,T,H,W,C] along those of T, H and W in which it has one entry and `like` has more."""
    return ops.tile(x, (1, *(want // have for have, want in zip(x.shape[1:4], like.shape[1:4], strict=True)), 1))


def cut(x: Tensor, height: int, width: int) -> Tensor:
    """The top left of [B,T,H,W,...]. A slice that takes everything would still cost a copy of its gradient."""
    return x if tuple(x.shape[2:4]) == (height, width) else x[:, :, :height, :width]


def to_patches(clips: Tensor, size: int) -> Tensor:
    """Folds squares of pixels into channels, repeating the edges to fit: -> [B,T,H/size,W/size,size²C]."""
    _, frames, height, width, channels = clips.shape
    clips = replicate_pad(clips, rows=(0, -height % size), columns=(0, -width % size))
    rows, columns = math.ceil(height / size), math.ceil(width / size)
    squares = ops.transpose(ops.reshape(clips, (-1, size, columns, size * channels)), (0, 2, 1, 3))
    return ops.reshape(squares, (-1, frames, rows, columns, size * size * channels))


def from_patches(patches: Tensor, size: int, height: int, width: int) -> Tensor:
    """Undoes `to_patches` for frames of the given size."""
    _, frames, rows, columns, depth = patches.shape
    lines = ops.transpose(ops.reshape(patches, (-1, columns, size, depth // size)), (0, 2, 1, 3))
    clips = ops.reshape(lines, (-1, frames, rows * size, columns * size, depth // size**2))
    return cut(clips, height, width)


def _standardise(x: Tensor) -> tuple[Tensor, Tensor]:
    x = ops.cast(x, "float32")
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    factor = ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + NORM_EPSILON)
    return centred * factor, factor


@fused
def _normalise(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return ops.cast(_standardise(x)[0], x.dtype) * scale + offset


@fused
def _normalise_back(x: Tensor, scale: Tensor, upstream: Tensor) -> Any:
    (z, factor), upstream = _standardise(x), ops.cast(upstream, "float32")
    d_z = upstream * ops.cast(scale, "float32")
    d_x = factor * (d_z - ops.mean(d_z, -1, keepdims=True) - z * ops.mean(d_z * z, -1, keepdims=True))
    return ops.cast(d_x, x.dtype), upstream * z, upstream


def layer_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """Normalises over channels. The tuned path keeps only its input for the gradient."""
    if not tuned():
        return _normalise(x, scale, offset)
    import tensorflow as tf

    @with_own_gradient
    def run(x: Tensor, scale: Tensor, offset: Tensor) -> Any:
        def gradient(upstream: Tensor) -> Any:
            d_x, *cells = _normalise_back(x, scale, upstream)
            return d_x, *(tf.cast(tf.reduce_sum(part, range(x.shape.rank - 1)), x.dtype) for part in cells)

        return _normalise(x, scale, offset), gradient

    return run(x, scale, offset)


class Block(keras.layers.Layer):
    """A layer whose output is a pure function of its weights and inputs, and so can be recomputed.

    Sizes are given on construction: the weights exist at once, and fit frames of any size.
    """

    def __init__(self, options: ModelOptions, *, norm: int = 0) -> None:
        super().__init__(dtype=options.precision, autocast=False)
        self.recompute = options.recompute
        self._arrays: dict[str, keras.Variable] = {}
        if norm:
            self.add("scale", (norm,), "ones")
            self.add("offset", (norm,), "zeros")

    def add(self, name: str, shape: tuple[int, ...], initializer: Any = "glorot_uniform") -> None:
        self._arrays[name] = self.add_weight(shape, initializer, name=name, autocast=False)

    def apply(self, function: Callable[..., Any], inputs: list[Tensor], *state: Tensor) -> Any:
        """Calls `function(weights, inputs joined on channels, *state)` at the layer's precision."""
        names = list(self._arrays)

        def pure(*tensors: Tensor) -> Any:
            known = len(names) + len(inputs)
            cast = [ops.cast(tensor, self.compute_dtype) for tensor in tensors[:known]]
            weights = dict(zip(names, cast, strict=False))
            return function(weights, ops.concatenate(cast[len(names) :], axis=-1), *tensors[known:])

        tensors = map(ops.convert_to_tensor, (*self._arrays.values(), *inputs, *state))
        return (recomputed(pure) if self.recompute else pure)(*tensors)

    @staticmethod
    def finish(weights: dict[str, Tensor], x: Tensor) -> Tensor:
        return layer_norm(x, weights["scale"], weights["offset"]) if "scale" in weights else x


class Conv(Block):
    """Convolves each frame of its inputs, joined on channels; then activation, then layer norm."""

    def __init__(
        self,
        options: ModelOptions,
        inputs: int,
        outputs: int,
        *,
        size: int = 1,
        stride: int = 1,
        activation: str | None = None,
        norm: bool = False,
        initializer: str = "glorot_uniform",
    ) -> None:
        super().__init__(options, norm=outputs * norm)
        self.stride, self.activation = stride, keras.activations.get(activation)
        self.add("kernel", (size, size, inputs, outputs), initializer)
        self.add("bias", (outputs,), "zeros")

    def call(self, *inputs: Tensor) -> Tensor:
        def compute(weights: dict[str, Tensor], x: Tensor) -> Tensor:
            x = per_frame(lambda images: convolve(images, weights["kernel"], self.stride) + weights["bias"], x)
            return self.finish(weights, self.activation(x))

        return self.apply(compute, list(inputs))


class Up(Block):
    """A transposed convolution of each frame, without bias, cut to the size of `like`."""

    def __init__(
        self, options: ModelOptions, inputs: int, outputs: int, *, size: int, stride: int, last: bool = False
    ) -> None:
        """All but the `last` layer of a network end in tanh and layer norm."""
        super().__init__(options, norm=0 if last else outputs)
        self.stride, self.last = stride, last
        self.add("kernel", (size, size, outputs, inputs))

    def call(self, *inputs: Tensor, like: Tensor) -> Tensor:
        def compute(weights: dict[str, Tensor], x: Tensor) -> Tensor:
            x = per_frame(lambda images: ops.conv_transpose(images, weights["kernel"], self.stride, "same"), x)
            x = cut(x, *like.shape[2:4])
            return x if self.last else self.finish(weights, ops.tanh(x))

        return self.apply(compute, list(inputs))


class ConvLSTM(Block):
    """The stride applies to the input alone. With size 1 on frames of 1x1 this is an ordinary LSTM."""

    def __init__(
        self,
        options: ModelOptions,
        inputs: int,
        outputs: int,
        *,
        size: int,
        stride: int = 1,
        bias: bool = True,
        norm: bool = True,
        cell: Cell | None = None,
    ) -> None:
        super().__init__(options, norm=outputs * norm)
        self.stride, self.cell = stride, cell or Cell()
        self.add("kernel", (size, size, inputs, 4 * outputs))
        self.add("recurrent_kernel", (size, size, outputs, 4 * outputs), "orthogonal")
        if bias:
            self.add("bias", (4 * outputs,), _open_forget_gate)

    def call(self, *inputs: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        def compute(weights: dict[str, Tensor], x: Tensor, *start: Tensor) -> Any:
            projected = per_frame(lambda images: convolve(images, weights["kernel"], self.stride), x)
            if "bias" in weights:
                projected = projected + weights["bias"]
            before = State(*start) if start else None
            hidden, after = recur(projected, weights["recurrent_kernel"], before, self.cell)
            return self.finish(weights, hidden), *after

        output, *after = self.apply(compute, list(inputs), *(state or ()))
        return output, State(*after)


def _open_forget_gate(shape: tuple[int], dtype: str | None = None) -> Tensor:
    return ops.repeat(ops.convert_to_tensor([0.0, 1.0, 0.0, 0.0], dtype), shape[0] // 4)


def named_weights(layer: keras.layers.Layer, prefix: str) -> dict[str, keras.Variable]:
    """Every weight under its path of attribute names, which is what a checkpoint calls it.

    Keras's own paths count the layers made so far in the process, and so differ from job to job.
    """
    if isinstance(layer, Block):
        return {f"{prefix}/{weight.name}": weight for weight in layer.weights}
    found: dict[str, keras.Variable] = {}
    for name, value in vars(layer).items():
        children = enumerate(value) if isinstance(value, list) else [("", value)]
        for index, child in children:
            if isinstance(child, keras.layers.Layer) and not name.startswith("_"):
                found |= named_weights(child, f"{prefix}/{name}{index}")
    if len(found) != len(layer.weights):
        raise TypeError(f"{type(layer).__name__} must keep its weights in Blocks held as attributes or lists.")
    return found
