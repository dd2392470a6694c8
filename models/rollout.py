"""The one way that a generator is run forward in time, for training and for forecasts alike."""

import pkgutil
from typing import Any, NamedTuple

from keras import ops

from foreframe.models import GENERATORS
from foreframe.models.generators.base import Generator
from foreframe.models.layers import spread
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout, Tensor


def build_generator(layout: Layout, options: ModelOptions) -> Generator:
    return pkgutil.resolve_name(GENERATORS[options.model])(layout, options)


class Carry(NamedTuple):
    """All that is remembered between frames. Its size does not depend on how many have gone by."""

    frame: Tensor  # [B,1,H,W,C], the newest prediction
    encoder: Any
    decoder: Any


class Rollout:
    """Reads a clip once, and then draws any number of futures from it.

    Unless `teacher_forced`, frames after the context are cut off before anything is computed.
    """

    def __init__(self, generator: Generator, clip: Clip, *, teacher_forced: bool = False) -> None:
        self._generator, self._context = generator, generator.layout.context
        self._teacher_forced = teacher_forced
        self._clip = clip = clip.context(-1 if teacher_forced else self._context)
        # Generated frames are fed back only where the context had data: no loss shapes them elsewhere.
        self._covered = None if clip.mask is None else ops.max(clip.mask, axis=1, keepdims=True)
        features, self._encoder = generator.encode(self._inputs(clip.frames, clip.mask, start=0), None)
        wanted = clip.frames.shape[1] - self._context + 1
        self._features = [feature if feature.shape[1] == wanted else feature[:, -wanted:] for feature in features]

    def draw(self, noise: Tensor) -> Tensor:
        """One future: noise [B,horizon,...] -> frames [B,horizon,H,W,C]."""
        if self._teacher_forced or self._generator.open_loop:
            return self.first(noise).frame
        carries = [self.first(noise[:, :1])]
        for lead in range(1, noise.shape[1]):
            carries.append(self.next(carries[-1], noise[:, lead : lead + 1], lead=lead))
        return ops.concatenate([carry.frame for carry in carries], axis=1)

    def first(self, noise: Tensor) -> Carry:
        """Predicts the frame after the context, or as many as need no feeding back."""
        frame, decoder = self._decode(self._features, noise, None, lead=0)
        return Carry(frame, self._encoder, decoder)

    def next(self, carry: Carry, noise: Tensor, *, lead: Tensor) -> Carry:
        """Feeds the newest prediction back, and predicts frame `lead` (from 0) of the future."""
        features, encoder = self._features, carry.encoder
        if not self._generator.open_loop:
            inputs = self._inputs(carry.frame, self._covered, start=self._context + lead - 1)
            features, encoder = self._generator.encode(inputs, encoder)
        frame, decoder = self._decode(features, noise, carry.decoder, lead=lead)
        return Carry(frame, encoder, decoder)

    def _decode(self, features: list[Tensor], noise: Tensor, state: Any, *, lead: Tensor) -> tuple[Tensor, Any]:
        if self._generator.open_loop:
            features = features + self._conditioning(self._context + lead, noise.shape[1])
        return self._generator.decode(features, noise, state)

    def _inputs(self, frames: Tensor, mask: Tensor | None, *, start: Tensor) -> Tensor:
        """Joins frames that begin at time `start` with their mask and conditioning, on channels."""
        parts = [frames] if mask is None else [ops.where(mask > 0, frames, 0.0), mask]
        for ahead in (0, 1):
            parts += [spread(part, frames) for part in self._conditioning(start + ahead, frames.shape[1])]
        return ops.concatenate(parts, axis=-1)

    def _conditioning(self, start: Tensor, count: int) -> list[Tensor]:
        """Vectors as [B,count,1,1,A] and maps as [B,count,H,W,D], whichever the clip has."""
        vectors = None if self._clip.vectors is None else self._clip.vectors[:, :, None, None]
        times = start + ops.arange(count)
        return [ops.take(part, times, axis=1) for part in (vectors, self._clip.maps) if part is not None]
