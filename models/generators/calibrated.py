"""What `latent_flow` and `tracks` share: the range of values, the action pointer, and noise."""

import numpy as np
from keras import ops

from foreframe.models.generators.base import Generator, Sampled
from foreframe.models.layers.action_conditioning import ActionConditioning
from foreframe.utils.clip import Clip, Tensor
from foreframe.utils.tokens import without_word_features

_NOISE_CORRELATION = 0.9  # Of one frame's noise with the next's, so that a sample moves steadily.


class CalibratedGenerator(Generator):
    """Inside it, pictures run from -1 to 1."""

    plan: ActionConditioning  # A subclass makes it if the layout has vectors. Checkpoints store it under this name.

    def calibrate(self, clip: Clip) -> None:
        """Fits the action pointer."""
        if actions := without_word_features(self.layout).vectors:
            self.plan.pointer.calibrate(self.known_frames(clip), np.asarray(clip.vectors)[..., :actions])

    def known_frames(self, clip: Clip) -> np.ndarray:
        """The centred frames of a NumPy clip, with NaN where they are missing."""
        return self.centred(clip.frames if clip.mask is None else np.where(clip.mask > 0, clip.frames, np.nan))

    def centred(self, frames: Tensor) -> Tensor:
        """From the range of a clip to that of the network."""
        return 2 * frames - 1 if self.layout.bounded else frames

    def uncentred(self, sampled: Sampled) -> Sampled:
        """Undoes `centred`, for frames and their penalty."""
        return Sampled((sampled.frames + 1) / 2, sampled.penalty / 2) if self.layout.bounded else sampled

    def newest_vector(self, inputs: Tensor) -> Tensor:
        """The actions that led to the last frame of the encoder's inputs: [B,1,1,1,A]."""
        first = self.layout.channels * (1 + self.layout.masked)
        return inputs[:, -1:, :1, :1, first : first + self.layout.vectors]


def correlated_noise(before: Tensor, fresh: Tensor, age: Tensor) -> Tensor:
    """The next standard normal values of an AR-1 process. At an `age` of 0 they are `fresh` itself."""
    correlation = _NOISE_CORRELATION * ops.minimum(age, 1.0)
    return correlation * before + ops.sqrt(1 - correlation * correlation) * fresh
