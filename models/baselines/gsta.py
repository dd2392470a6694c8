"""SimVPv2 with gated spatiotemporal attention (Tan et al., 2022). It predicts as many frames as it reads."""

from typing import Any

import keras
from keras import layers, ops

from foreframe.models.layers.shapes import cut, pad_to_multiple
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor

_BLOCKS, _EXPANSION, _LAYER_SCALE, _EPSILON = 8, 8, 0.01, 1e-5


def gated_block(depth: int) -> keras.Model:
    """[B,h,w,depth] -> the same: gated attention with a 23x23 field, and then an MLP with a depthwise convolution."""

    def normalised(x: Tensor) -> Tensor:
        return layers.BatchNormalization(momentum=0.9, epsilon=_EPSILON)(x)

    def scaled(x: Tensor) -> Tensor:
        scale = keras.initializers.Constant(_LAYER_SCALE)
        return layers.EinsumDense("bhwc,c->bhwc", (None, None, depth), kernel_initializer=scale)(x)

    inputs = keras.Input((None, None, depth))
    shortcut = normalised(inputs)
    x = layers.DepthwiseConv2D(5, padding="same")(layers.Dense(depth, activation="gelu")(shortcut))
    x = layers.DepthwiseConv2D(7, padding="same", dilation_rate=3)(x)
    values, gates = ops.split(layers.Dense(2 * depth)(x), 2, axis=-1)
    attended = inputs + scaled(layers.Dense(depth)(values * ops.sigmoid(gates)) + shortcut)
    x = layers.Dense(_EXPANSION * depth)(normalised(attended))
    x = layers.Dense(depth)(layers.DepthwiseConv2D(3, padding="same", activation="gelu")(x))
    return keras.Model(inputs, attended + scaled(x))


def _stage(x: Tensor, depth: int, *, down: bool = False, up: bool = False) -> Tensor:
    x = layers.Conv2D(depth * (4 if up else 1), 3, strides=2 if down else 1, padding="same")(x)
    x = ops.depth_to_space(x, 2) if up else x
    return ops.silu(layers.GroupNormalization(2, epsilon=_EPSILON)(x))


class SimVP(keras.layers.Layer):
    """Encodes each frame, translates the stack of all their features, and decodes each frame."""

    def __init__(self, *, frames: int, channels: int, spatial: int, temporal: int) -> None:
        super().__init__()
        image = keras.Input((None, None, channels))
        skip = _stage(image, spatial)
        code = _stage(_stage(_stage(skip, spatial, down=True), spatial), spatial, down=True)
        self.encoder = keras.Model(image, [code, skip])

        x = stack = keras.Input((None, None, frames * spatial))
        for depth in [temporal] * (_BLOCKS - 1) + [frames * spatial]:
            x = gated_block(x.shape[-1])(x)
            x = x if x.shape[-1] == depth else layers.Dense(depth)(x)
        self.translator = keras.Model(stack, x)

        code, skip = keras.Input((None, None, spatial)), keras.Input((None, None, spatial))
        x = _stage(_stage(_stage(code, spatial, up=True), spatial), spatial, up=True)
        self.decoder = keras.Model([code, skip], layers.Dense(channels)(_stage(x + skip, spatial)))
        self.built = True

    def compute_output_shape(self, context_shape: Any) -> Any:
        return context_shape

    def call(self, context: Tensor, training: bool = False) -> Tensor:
        """[B,K,H,W,C] -> the same."""
        padded = pad_to_multiple(context, 4)
        code, skip = self.encoder(ops.reshape(padded, (-1, *padded.shape[2:])))
        frames, (height, width, depth) = context.shape[1], code.shape[1:]
        stack = ops.transpose(ops.reshape(code, (-1, frames, height, width, depth)), (0, 2, 3, 1, 4))
        stack = self.translator(ops.reshape(stack, (-1, height, width, frames * depth)), training=training)
        code = ops.transpose(ops.reshape(stack, (-1, height, width, frames, depth)), (0, 3, 1, 2, 4))
        images = self.decoder([ops.reshape(code, (-1, height, width, depth)), skip])
        return cut(ops.reshape(images, (-1, *padded.shape[1:])), *context.shape[2:4])


def gsta(layout: Layout, options: ModelOptions) -> keras.Model:
    """46.8 million parameters on ten grey frames."""
    unit, context = options.g_filter_size, keras.Input((layout.context, None, None, layout.channels))
    network = SimVP(frames=layout.context, channels=layout.channels, spatial=8 * unit, temporal=64 * unit)
    return keras.Model(context, network(context))
