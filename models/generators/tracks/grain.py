"""A camera's noise and flicker, without which every sample would be sure of each pixel that stands still."""

import keras
from keras import ops

from foreframe.models.generators.tracks import FINE, NOISE_STRIDE
from foreframe.models.layers.resampling import upsample_planes
from foreframe.models.layers.residual import Linear
from foreframe.models.layers.shapes import depth_to_space, to_planes
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor

CHANNELS = NOISE_STRIDE**2 + (NOISE_STRIDE // FINE) ** 2  # Of noise: a value for each pixel and each fine position.
# In standard deviations of the frame. Without a limit, speckle would stand in for motion that is uncertain.
_STRONGEST = 0.08


class Grain(keras.layers.Layer):
    """White noise and smooth noise, each of a learned strength, and a learned change of brightness."""

    def __init__(self, options: ModelOptions, *, fine: int) -> None:
        super().__init__(autocast=False)
        self.out_strengths = Linear(options, fine, 3, gain=0)

    def draw(self, fine: Tensor, noise: Tensor) -> Tensor:
        """Fine features [B,L,h,w,D] and noise [B,L,H/NOISE_STRIDE,W/NOISE_STRIDE,CHANNELS] -> planes [B,L,1,H,W]."""
        white, smooth = ops.split(noise, [NOISE_STRIDE**2], axis=-1)
        white, smooth = depth_to_space(white, NOISE_STRIDE), depth_to_space(smooth, NOISE_STRIDE // FINE)
        of_white, of_smooth, brightness = ops.split(self.out_strengths(fine), 3, axis=-1)
        parts = [ops.sigmoid(2 * of_white - 2), ops.sigmoid(2 * of_smooth - 2) * smooth + ops.tanh(brightness)]
        strength, rest = ops.split(upsample_planes(to_planes(ops.concatenate(parts, axis=-1)), FINE), 2, axis=2)
        return _STRONGEST * (strength * to_planes(white) + rest)
