"""A generator for fields that change in place, such as temperature: a linear autoregression, driven by smooth noise.

Each cell's next change is a weighted sum of its earlier changes, so a context of one day carries the daily cycle on.
All cells share the weights. There are so few that some weeks of maps can train them, where a deep network would learn
those weeks by heart.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.generators.base import Generator
from foreframe.models.layers import spread
from foreframe.models.layers.resampling import box_blur, smooth_noise
from foreframe.models.layers.residual import Linear
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor
from foreframe.utils.errors import UserError

_NOISE_SCALES = (0.7, 3.0, 12.0)  # The widths of the blurs, in cells. One more noise is the same everywhere.
_GAIN = 0.2  # Of each learnt weight. Its effect adds up over the horizon, so it must move slowly.


class Autoregression(Generator):
    """Takes any number of physical variables, with inputs such as the time of day."""

    open_loop = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        if layout.bounded or layout.context < 2:
            raise UserError("--model=autoregression takes physical variables, and a --context of at least 2.")
        channels, noises = layout.channels, len(_NOISE_SCALES) + 1
        self.lags = self.add_weight((layout.context - 1, channels), "zeros", name="lags")
        self.pulls = self.add_weight((2, channels), "zeros", name="pulls")
        self.neighbours = Linear(options, channels, channels, size=3, gain=0)
        self.forcing = Linear(options, 1 + layout.vectors + layout.maps, 2 * channels, gain=0)
        alone = keras.initializers.Constant(np.tile(np.eye(channels, dtype="float32"), (2 * noises, 1)).tolist())
        self.mixing = self.add_weight((2 * noises * channels, channels), alone, name="mixing")

    def noise_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """A channel for each scale and variable."""
        return height, width, (len(_NOISE_SCALES) + 1) * self.layout.channels

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The newest map, the changes [B,1,context-1,H,W,C], the mean, and the size of the changes. No state."""
        newest = np.maximum(np.arange(-self.layout.context, 0) + inputs.shape[1], 0).astype("int32")
        maps = ops.take(self.forward_filled(inputs), newest, axis=1)
        changes = maps[:, 1:] - maps[:, :-1]
        unrest = ops.sqrt(box_blur(ops.mean(ops.square(changes), axis=1, keepdims=True)) + 1e-8)
        return [maps[:, -1:], changes[:, None], ops.mean(maps, axis=1, keepdims=True), unrest], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """A map for each entry of the noise [B,T,...]: [B,T,H,W,C], and the state after the last."""
        last, changes, mean, unrest, *conditioning = features
        lags, (to_mean, to_climate) = ops.convert_to_tensor(self.lags), ops.unstack(ops.convert_to_tensor(self.pulls))

        def step(before: tuple[Tensor, Tensor], given: list[Tensor]) -> tuple[tuple[Tensor, Tensor], Tensor]:
            value, earlier = before
            # The gradient of a slice would take longer than all the rest.
            newest, kept = (ops.split(earlier, [place], axis=1)[1] for place in (earlier.shape[1] - 1, 1))
            change = _weighted_sum(earlier, lags) + self.neighbours(newest) + ops.expand_dims(given[0], 1)
            change = _GAIN * (change + 0.2 * (to_mean * (mean - value) - to_climate * value))
            after = value + change, ops.concatenate([kept, change], axis=1)
            return after, ops.squeeze(after[0], 1)

        pushes = self._pushes(unrest, noise, conditioning)
        state, maps = backends.active().scan(step, state or (last, changes[:, 0]), [pushes])
        return maps, state

    def _pushes(self, unrest: Tensor, noise: Tensor, conditioning: list[Tensor]) -> Tensor:
        """The part of each change that the inputs and the noise make. It is larger where the context was restless."""
        *local, everywhere = ops.split(noise, len(_NOISE_SCALES) + 1, axis=-1)
        noise = ops.concatenate([*map(smooth_noise, local, _NOISE_SCALES), spread(everywhere[:, :, :1, :1], noise)], -1)
        given = [ops.ones_like(noise[..., :1]), *(spread(part, noise) for part in conditioning)]
        in_proportion, fixed = ops.split(self.forcing(*given), 2, axis=-1)
        of_unrest, of_any = ops.split(ops.convert_to_tensor(self.mixing), 2)
        return unrest * (in_proportion + 0.5 * ops.matmul(noise, of_unrest)) + 0.1 * (
            fixed + 0.3 * ops.matmul(noise, of_any)
        )


def _weighted_sum(changes: Tensor, lags: Tensor) -> Tensor:
    """[B,K,H,W,C], [K,C] -> [B,1,H,W,C], as a matrix product for each variable."""
    _, count, height, width, channels = changes.shape
    pairs = zip(ops.split(changes, channels, axis=-1), ops.unstack(lags, axis=1), strict=True)
    sums = [ops.matmul(weights[None, None], ops.reshape(one, (-1, count, height * width))) for one, weights in pairs]
    return ops.reshape(ops.stack(sums, axis=-1), (-1, 1, height, width, channels))
