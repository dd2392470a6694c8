"""The published KCCOT-GAN generator: a ConvLSTM encoder and decoder with skip connections."""

import math
from typing import Any

from foreframe.models.generators.base import Generator
from foreframe.models.layers import ConvLSTM, Up
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor


class ConvLSTMUNet(Generator):
    """Four ConvLSTMs halve the frame in turn, noise joins at the coarsest level, and four more enlarge it again."""

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        unit, frame = options.g_filter_size, self.inputs
        self.encoder = [
            ConvLSTM(options, frame, 4 * unit, size=6, stride=2, bias=False),
            ConvLSTM(options, 4 * unit, 8 * unit, size=6, stride=2, bias=False),
            ConvLSTM(options, 8 * unit, 16 * unit, size=5, stride=2, bias=False),
            ConvLSTM(options, 16 * unit, 32 * unit, size=5, stride=2, bias=False),
        ]
        self.ups = [
            Up(options, 32 * unit + options.z_channels, 32 * unit, size=2, stride=2),
            Up(options, 16 * unit, 16 * unit, size=4, stride=2),
            Up(options, 8 * unit, 8 * unit, size=6, stride=2),
            Up(options, 4 * unit, 2 * unit, size=6, stride=2),
        ]
        self.decoder = [
            ConvLSTM(options, (16 + 32) * unit, 16 * unit, size=4, bias=False),
            ConvLSTM(options, (8 + 16) * unit, 8 * unit, size=6, bias=False),
            ConvLSTM(options, (4 + 8) * unit, 4 * unit, size=8),
            ConvLSTM(options, frame + 2 * unit, unit, size=8),
        ]
        self.out = Up(options, unit, layout.channels, size=8, stride=1, last=True)

    def noise_shape(self, height: int, width: int) -> tuple[int, ...]:
        """[H/16,W/16,Z], rounded up: a draw for each cell of the coarsest level."""
        return math.ceil(height / 16), math.ceil(width / 16), self.options.z_channels

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """[B,T,H,W,inputs] -> the inputs and four levels [B,T,h,w,depth], each half the size of the one before."""
        features, states = [inputs], []
        for layer, before in zip(self.encoder, state or [None] * 4, strict=True):
            x, after = layer(features[-1], state=before)
            features.append(x)
            states.append(after)
        return features, states

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The next frames [B,T,H,W,C] from those levels and noise [B,T,H/16,W/16,Z], and the four LSTMs' states."""
        below, states = [features[-1], noise], []
        for up, layer, skip, before in zip(
            self.ups, self.decoder, reversed(features[:-1]), state or [None] * 4, strict=True
        ):
            x, after = layer(skip, up(*below, like=skip), state=before)
            below = [x]
            states.append(after)
        return self.to_values(self.out(*below, like=features[0])), states
