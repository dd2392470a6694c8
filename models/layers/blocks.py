"""Layers that act on whole clips [B,T,H,W,C], so that all frames go through one convolution."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from foreframe.models.backends import recomputed
from foreframe.models.layers.convolution import convolve
from foreframe.models.layers.normalisation import layer_norm
from foreframe.models.layers.recurrence import Cell, State, recur
from foreframe.models.layers.shapes import cut, per_frame
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor


class Block(keras.layers.Layer):
    """A layer whose output is a pure function of its weights and inputs, so that --recompute can rematerialise it.

    Sizes are given on construction: the weights exist at once, and fit frames of any size.
    """

    def __init__(self, options: ModelOptions, *, norm: int = 0) -> None:
        super().__init__(dtype=options.precision, autocast=False)
        self.recompute = options.recompute
        self._arrays: dict[str, keras.Variable] = {}
        self.built = True  # Or Keras would trace each layer that holds this one twice, to make its weights.
        if norm:
            self.add("scale", (norm,), "ones")
            self.add("offset", (norm,), "zeros")

    def add(self, name: str, shape: tuple[int, ...], initializer: Any = "glorot_uniform") -> None:
        """Makes a weight, which `apply` hands to its function under this name."""
        self._arrays[name] = self.add_weight(shape, initializer, name=name, autocast=False)

    def apply(self, function: Callable[..., Any], inputs: list[Tensor], *state: Tensor) -> Any:
        """Calls `function(weights, inputs concatenated on channels, *state)` at the layer's precision."""
        names = list(self._arrays)

        def pure(*tensors: Tensor) -> Any:
            count = len(names) + len(inputs)
            cast = [ops.cast(tensor, self.compute_dtype) for tensor in tensors[:count]]
            weights = dict(zip(names, cast, strict=False))
            return function(weights, ops.concatenate(cast[len(names) :], axis=-1), *tensors[count:])

        tensors = map(ops.convert_to_tensor, (*self._arrays.values(), *inputs, *state))
        return (recomputed(pure) if self.recompute else pure)(*tensors)

    @staticmethod
    def finish(weights: dict[str, Tensor], x: Tensor) -> Tensor:
        """Applies the block's layer norm, if it has one."""
        return layer_norm(x, weights["scale"], weights["offset"]) if "scale" in weights else x


class Conv(Block):
    """Convolves each frame of its inputs, concatenated on channels; then activation, then layer norm."""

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
        initializer: Any = "glorot_uniform",
    ) -> None:
        super().__init__(options, norm=outputs if norm else 0)
        self.stride, self.activation = stride, keras.activations.get(activation)
        self.add("kernel", (size, size, inputs, outputs), initializer)
        self.add("bias", (outputs,), "zeros")

    def call(self, *inputs: Tensor) -> Tensor:
        """[B,T,H,W,...] each -> [B,T,H/stride,W/stride,outputs]."""

        def compute(weights: dict[str, Tensor], x: Tensor) -> Tensor:
            x = per_frame(lambda images: convolve(images, weights["kernel"], self.stride) + weights["bias"], x)
            return self.finish(weights, self.activation(x))

        return self.apply(compute, list(inputs))


class Up(Block):
    """A transposed convolution of each frame, without bias, cropped to the size of `like`."""

    def __init__(
        self, options: ModelOptions, inputs: int, outputs: int, *, size: int, stride: int, last: bool = False
    ) -> None:
        """All but the `last` layer of a network end in tanh and layer norm."""
        super().__init__(options, norm=0 if last else outputs)
        self.stride, self.last = stride, last
        self.add("kernel", (size, size, outputs, inputs))

    def call(self, *inputs: Tensor, like: Tensor) -> Tensor:
        """[B,T,H,W,...] each -> [B,T,H*stride,W*stride,outputs], or less if `like` is smaller."""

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
        super().__init__(options, norm=outputs if norm else 0)
        self.stride, self.cell = stride, cell or Cell()
        self.add("kernel", (size, size, inputs, 4 * outputs))
        self.add("recurrent_kernel", (size, size, outputs, 4 * outputs), "orthogonal")
        if bias:
            self.add("bias", (4 * outputs,), _unit_forget_bias)

    def call(self, *inputs: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """[B,T,H,W,...] each -> every output [B,T,H/stride,W/stride,outputs], and the state after the last."""

        def compute(weights: dict[str, Tensor], x: Tensor, *start: Tensor) -> Any:
            projected = per_frame(lambda images: convolve(images, weights["kernel"], self.stride), x)
            if "bias" in weights:
                projected = projected + weights["bias"]
            before = State(*start) if start else None
            hidden, after = recur(projected, weights["recurrent_kernel"], before, self.cell)
            return self.finish(weights, hidden), *after

        output, *after = self.apply(compute, list(inputs), *(state or ()))
        return output, State(*after)


def _unit_forget_bias(shape: tuple[int], dtype: str | None = None) -> Tensor:
    return ops.repeat(ops.convert_to_tensor([0.0, 1.0, 0.0, 0.0], dtype), shape[0] // 4)
