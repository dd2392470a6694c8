"""ConvLSTM (Shi et al., 2015) and PredRNN (Wang et al., 2017): four layers on 4x4 patches, fed their own frames.

As in OpenSTL, neither has biases or norms, and ConvLSTM has no peepholes.
"""

from typing import Any

import keras
from keras import ops

from foreframe.models import backends
from foreframe.models.layers.shapes import from_patches, to_patches
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor

_LAYERS, _PATCH, _KERNEL = 4, 4, 5


def _convolution(inputs: int, outputs: int, size: int = _KERNEL) -> keras.layers.Layer:
    layer = keras.layers.Conv2D(outputs, size, padding="same", use_bias=False)
    layer.build((None, None, None, inputs))
    return layer


class LSTMCell(keras.layers.Layer):
    """Its gates are in the order input, forget, candidate, output."""

    def __init__(self, inputs: int, depth: int) -> None:
        super().__init__()
        self.gates = _convolution(inputs + depth, 4 * depth)

    def call(self, x: Tensor, hidden: Tensor, cell: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next hidden and cell state. It passes the `memory` on untouched."""
        write, forget, candidate, read = ops.split(self.gates(ops.concatenate([x, hidden], axis=-1)), 4, axis=-1)
        cell = ops.sigmoid(forget) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        return ops.sigmoid(read) * ops.tanh(cell), cell, memory


class SpatiotemporalCell(keras.layers.Layer):
    """An LSTM with a second memory, which runs up through the layers and then on to the next frame."""

    def __init__(self, inputs: int, depth: int) -> None:
        super().__init__()
        self.gates, self.memory_gates = _convolution(inputs + depth, 4 * depth), _convolution(inputs + depth, 3 * depth)
        self.read, self.merge = _convolution(2 * depth, depth), _convolution(2 * depth, depth, 1)

    def call(self, x: Tensor, hidden: Tensor, cell: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next hidden state, cell state and memory. Both forget gates have a constant bias of 1."""
        write, forget, candidate, read = ops.split(self.gates(ops.concatenate([x, hidden], axis=-1)), 4, axis=-1)
        cell = ops.sigmoid(forget + 1) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        write, forget, candidate = ops.split(self.memory_gates(ops.concatenate([x, memory], axis=-1)), 3, axis=-1)
        memory = ops.sigmoid(forget + 1) * memory + ops.sigmoid(write) * ops.tanh(candidate)
        both = ops.concatenate([cell, memory], axis=-1)
        return ops.sigmoid(read + self.read(both)) * ops.tanh(self.merge(both)), cell, memory


class Stack(keras.layers.Layer):
    """Reads the context, and then goes on from its own frames, or from those that `teacher` holds."""

    def __init__(self, cell: type[keras.layers.Layer], *, channels: int, depth: int) -> None:
        super().__init__()
        self.depth, pixels = depth, _PATCH**2 * channels
        self.cells = [cell(depth if number else pixels, depth) for number in range(_LAYERS)]
        self.out = _convolution(depth, pixels, 1)
        self.built = True

    def compute_output_shape(self, context_shape: Any, teacher_shape: Any) -> tuple[Any, ...]:
        return *teacher_shape[:4], context_shape[4]

    def call(self, context: Tensor, teacher: Tensor) -> Tensor:
        """[B,K,H,W,C], [B,n,H,W,C+1] -> [B,n,H,W,C]."""
        frames = to_patches(ops.concatenate([context, teacher[..., :-1]], axis=1)[:, :-1], _PATCH)
        given = ops.concatenate([ops.ones_like(context[..., :1, :1, :1]), teacher[..., :1, :1, -1:]], axis=1)[:, :-1]

        def step(before: Any, inputs: list[Tensor]) -> tuple[Any, Tensor]:
            (predicted, memory, states), (frame, is_given) = before, inputs
            x, after = frame + (1 - is_given) * predicted, []
            for layer, (hidden, cell) in zip(self.cells, states, strict=True):
                x, cell, memory = layer(x, hidden, cell, memory)
                after.append((x, cell))
            predicted = self.out(x)
            return (predicted, memory, after), predicted

        zeros = ops.repeat(ops.zeros_like(frames[:, 0, :, :, :1]), self.depth, axis=-1)
        start = ops.zeros_like(frames[:, 0]), zeros, [(zeros, zeros)] * _LAYERS
        _, predicted = backends.active().scan(step, start, [frames, given])
        return from_patches(predicted[:, context.shape[1] - 1 :], _PATCH, *context.shape[2:4])


def convlstm(layout: Layout, options: ModelOptions) -> keras.Model:
    """11.7 million parameters on grey frames."""
    return _model(LSTMCell, layout, options)


def predrnn(layout: Layout, options: ModelOptions) -> keras.Model:
    """23.8 million parameters on grey frames."""
    return _model(SpatiotemporalCell, layout, options)


def _model(cell: type[keras.layers.Layer], layout: Layout, options: ModelOptions) -> keras.Model:
    context = keras.Input((layout.context, None, None, layout.channels))
    teacher = keras.Input((layout.horizon, None, None, layout.channels + 1), name="teacher")
    stack = Stack(cell, channels=layout.channels, depth=16 * options.g_filter_size)
    return keras.Model([context, teacher], stack(context, teacher))
