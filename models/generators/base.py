"""The base class of generators: the interface that `Rollout` calls."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
from keras import ops

from foreframe.models.layers.text_encoder import LabelEncoder, TextEncoder
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout, Tensor


class Sampled(NamedTuple):
    """Selected frames of a sampled future, for training."""

    frames: Tensor  # [B,L,H,W,C]
    penalty: Tensor = 0.0  # The generator's regularisation term, in the units of a pixel's error.
    # If it knows where things go: the loss of two samples' motion, given their true future [B/2,horizon,H,W,C].
    tracking_loss: Callable[[Tensor], Tensor] | None = None


class Training(NamedTuple):
    """What a generator may know while a training step is traced."""

    step: Tensor
    future: Tensor  # The true frames [B,horizon,H,W,C], for scheduled sampling.


def at_leads(clips: Tensor, leads: Tensor) -> Tensor:
    """Gathers different time steps from each clip: [B,T,...], int32 [B,L] -> [B,L,...]."""
    first = clips.shape[1] * ops.arange(clips.shape[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(clips, (-1, *clips.shape[2:])), first + leads, axis=0)


class Generator(keras.layers.Layer):
    """An encoder and a decoder, each of which returns its recurrent state.

    The encoder's input holds the frame in its first channels, followed by the validity mask and the
    conditioning, if any. A generator need not tell them apart. A state of None is the initial one.
    """

    # An open-loop generator reads the context once and is never fed its own frames. Its `decode` gets the
    # features of the last context frame, followed by the conditioning of the frames to predict.
    open_loop = False
    stays_stable = False  # Whether forecasts far past the trained horizon neither fade nor turn to noise.
    # A generator with flags of its own declares them in a subclass of `ModelOptions`, and names it here.
    options_class: type[ModelOptions] = ModelOptions
    _training: Training | None = None

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(autocast=False)
        self.layout, self.options = layout, options
        # Conditioning comes twice: for the frame seen, and for the frame to be predicted from it.
        self.inputs = layout.channels * (1 + layout.masked) + 2 * (layout.vectors + layout.maps)
        # The rollout embeds a label or sentence and appends it to the vectors, so a subclass need not handle it.
        self.word_encoder: Any = (
            LabelEncoder(layout.classes) if layout.classes else TextEncoder() if layout.text else None
        )
        self.built = True

    @property
    def training(self) -> Training | None:
        """None in a forecast. Pass `training=self.training is not None` to layers such as dropout and batch norm."""
        return self._training

    @contextlib.contextmanager
    def in_training(self, training: Training) -> Iterator[None]:
        """Sets `training` for a block."""
        object.__setattr__(self, "_training", training)  # Keras would track its tensors.
        try:
            yield
        finally:
            object.__setattr__(self, "_training", None)

    def store(self, folder: Path) -> None:
        """May write into a new run's folder what is needed, beside a checkpoint, to build this generator again."""

    def noise_shape(self, height: int, width: int) -> tuple[int, ...]:
        """The shape of the noise for one frame of this size."""
        raise NotImplementedError

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """[B,T,H,W,inputs] -> features, each [B,T,...], whose entry t has seen the frames up to t."""
        raise NotImplementedError

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The frame after each entry of the features, given noise [B,T,...]: float32 [B,T,H,W,C]."""
        raise NotImplementedError

    def decode_at(self, features: list[Tensor], noise: Tensor, leads: Tensor) -> Sampled:
        """An open-loop generator's frames at `leads` [B,L] alone. One that can skip the others overrides this."""
        return Sampled(at_leads(self.decode(features, noise, None)[0], leads))

    def calibrate(self, clip: Clip) -> None:
        """Data-dependent initialisation: may set weights from a NumPy batch of normalised clips, before step 1."""

    def forward_filled(self, inputs: Tensor) -> Tensor:
        """[B,T,H,W,inputs] -> the frames [B,T,H,W,C], in which a missing cell keeps its last known value."""
        channels = self.layout.channels
        if not self.layout.masked:
            return inputs[..., :channels]
        frames = ops.unstack(inputs[..., :channels], axis=1)
        for time in range(1, len(frames)):
            frames[time] = ops.where(inputs[:, time, :, :, channels : 2 * channels] > 0, frames[time], frames[time - 1])
        return ops.stack(frames, axis=1)

    def to_values(self, x: Tensor) -> Tensor:
        """The last activation: pictures lie between 0 and 1, physical values are never limited."""
        x = ops.cast(x, "float32")
        return ops.sigmoid(x) if self.layout.bounded else x
