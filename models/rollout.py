"""Running a generator forward in time. Training and forecasts share this code."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras import ops

from foreframe.models import backends, components
from foreframe.models.generators.base import Generator, Sampled, at_leads
from foreframe.models.layers import spread
from foreframe.models.options import ModelOptions
from foreframe.utils import tokens
from foreframe.utils.clip import Clip, Layout, Tensor


def build_generator(layout: Layout, options: ModelOptions, extra: Mapping[str, Any] | None = None) -> Generator:
    """The generator that `options` names, with all its weights made. `extra` holds the flags that it declares."""
    kind = components.generator_class(options.model)
    generator = kind(tokens.with_word_features(layout), components.own_options(kind, options, extra))
    # Foreframe's own generators make their weights on construction, and a trial run would only cost time.
    if not kind.__module__.startswith("foreframe."):
        _run_once(generator)
    return generator


def _run_once(generator: Generator) -> None:
    """Keras's own layers make their weights when they are first called."""
    layout = generator.layout
    size, length = (layout.height, layout.width), layout.context + 1
    frames = ops.zeros((1, layout.context, *size, layout.channels))
    vectors = tokens.without_word_features(layout).vectors + layout.worded
    clip = Clip(
        frames,
        ops.ones_like(frames) if layout.masked else None,
        ops.zeros((1, length, vectors)) if layout.vectors else None,
        ops.zeros((1, length, *size, layout.maps)) if layout.maps else None,
    )
    with backends.plain():
        Rollout(generator, clip).first(ops.zeros((1, 1, *generator.noise_shape(*size))))


class Carry(NamedTuple):
    """The state between two predicted frames. Its size does not grow with the lead time."""

    frame: Tensor  # [B,1,H,W,C], the newest prediction
    encoder: Any
    decoder: Any
    features: Any = ()  # The encoded context, for an open-loop generator.
    covered: Tensor | None = None  # [B,1,H,W,C], where the context had data
    conditioning: Any = ()  # Of the newest prediction, as `conditioning_of` gives it.


class Start(NamedTuple):
    """A context that has been read, with the conditioning of the frames that are predicted first."""

    frame: Tensor  # [B,1,H,W,C], the newest that was read
    features: list[Tensor]
    encoder: Any
    covered: Tensor | None
    conditioning: list[Tensor]


def conditioning_of(clip: Clip) -> list[Tensor]:
    """Vectors as [B,T,1,1,A] and maps as [B,T,H,W,D], whichever the clip has."""
    vectors = None if clip.vectors is None else clip.vectors[:, :, None, None]
    return [part for part in (vectors, clip.maps) if part is not None]


def _embed_words(generator: Generator, clip: Clip) -> Clip:
    """The clip, with the label or text codes at the end of its vectors replaced by their embedding."""
    if not generator.layout.worded:
        return clip
    vectors: Tensor = clip.vectors
    count = tokens.without_word_features(generator.layout).vectors
    features = ops.zeros_like(vectors[..., :1]) + generator.word_encoder(vectors[:, -1, count:])[:, None]
    return clip._replace(vectors=ops.concatenate([vectors[..., :count], features], axis=-1) if count else features)


def repeat_word_embedding(generator: Generator, carry: Carry, conditioning: list[Tensor]) -> list[Tensor]:
    """The next frame's conditioning, with the embedding of the label or text that the forecast began with, if any."""
    if not generator.layout.worded:
        return conditioning
    count, vectors = tokens.without_word_features(generator.layout).vectors, carry.conditioning[0]
    if count:
        vectors = ops.concatenate([conditioning[0][..., :count], vectors[..., count:]], axis=-1)
    return [vectors, *(conditioning[-1:] if generator.layout.maps else [])]


def encoder_inputs(frames: Tensor, mask: Tensor | None, conditioning: list[Tensor]) -> Tensor:
    """Joins frames [B,T,H,W,C] on channels with their mask, and with conditioning for them and the next."""
    parts = [frames] if mask is None else [ops.where(mask > 0, frames, 0.0), mask]
    return ops.concatenate(parts + [spread(part, frames) for part in conditioning], axis=-1)


def begin(generator: Generator, start: Start, noise: Tensor) -> Carry:
    """Predicts the frame after the context, or as many as need no feeding back."""
    features, kept = list(start.features), []
    if generator.open_loop:
        features, kept = [*features, *start.conditioning], features
    frame, decoder = generator.decode(features, noise, None)
    return Carry(frame, start.encoder, decoder, kept, start.covered, list(start.conditioning))


def advance(generator: Generator, carry: Carry, noise: Tensor, conditioning: list[Tensor]) -> Carry:
    """Predicts one more frame, from noise [B,1,...] and that frame's own conditioning, which may be any."""
    if generator.open_loop:
        features, encoder = [*carry.features, *conditioning], carry.encoder
    else:
        # Generated frames are fed back only where the context had data: elsewhere no loss has trained them.
        inputs = encoder_inputs(carry.frame, carry.covered, [*carry.conditioning, *conditioning])
        features, encoder = generator.encode(inputs, carry.encoder)
    frame, decoder = generator.decode(features, noise, carry.decoder)
    return carry._replace(frame=frame, encoder=encoder, decoder=decoder, conditioning=list(conditioning))


class Rollout:
    """Reads a clip once, and then draws any number of futures from it, with the clip's own conditioning.

    Frames after the context are cut off before anything is computed, unless `teacher_forced` is set. Then an
    autoregressive generator reads the real frames in place of its own.
    """

    def __init__(self, generator: Generator, clip: Clip, *, teacher_forced: bool = False) -> None:
        self._generator, self._context = generator, generator.layout.context
        self._teacher_forced = teacher_forced = teacher_forced and not generator.open_loop
        self._clip = clip = _embed_words(generator, clip).context(-1 if teacher_forced else self._context)
        self._covered = None if clip.mask is None else ops.max(clip.mask, axis=1, keepdims=True)
        count = clip.frames.shape[1]
        inputs = encoder_inputs(clip.frames, clip.mask, self._conditioning(0, count) + self._conditioning(1, count))
        features, self._encoder = generator.encode(inputs, None)
        wanted = count - self._context + 1
        self._features = [feature if feature.shape[1] == wanted else feature[:, -wanted:] for feature in features]

    def draw(self, noise: Tensor) -> Tensor:
        """One future: noise [B,horizon,...] -> frames [B,horizon,H,W,C]."""
        if self._teacher_forced or self._generator.open_loop or noise.shape[1] == 1:
            return self.first(noise).frame

        def step(carry: Carry, inputs: list[Tensor]) -> tuple[Carry, Tensor]:
            frame_noise, *conditioning = (part[:, None] for part in inputs)
            carry = advance(self._generator, carry, frame_noise, conditioning)
            return carry, ops.squeeze(carry.frame, 1)

        first = self.first(noise[:, :1])
        later = [noise[:, 1:], *self._conditioning(self._context + 1, noise.shape[1] - 1)]
        return ops.concatenate([first.frame, backends.active().scan(step, first, later)[1]], axis=1)

    def draw_at(self, noises: Sequence[Tensor], leads: Tensor) -> Sampled:
        """A future for each noise, concatenated on axis 0, of which only the frames at `leads` [B,L] are kept."""
        if not self._generator.open_loop:
            return Sampled(ops.concatenate([at_leads(self.draw(noise), leads) for noise in noises]))
        features = self._features + self._conditioning(self._context, noises[0].shape[1])
        *features, leads = (ops.concatenate([part] * len(noises)) for part in (*features, leads))
        return self._generator.decode_at(features, ops.concatenate(list(noises)), leads)

    def start(self, count: int = 1) -> Start:
        """What `begin` needs to predict `count` frames."""
        conditioning = self._conditioning(self._context, count)
        return Start(self._clip.frames[:, -1:], self._features, self._encoder, self._covered, conditioning)

    def first(self, noise: Tensor) -> Carry:
        """See `begin`."""
        return begin(self._generator, self.start(noise.shape[1]), noise)

    def next(self, carry: Carry, noise: Tensor, *, lead: Tensor) -> Carry:
        """Predicts frame `lead` (from 0) of the future."""
        return advance(self._generator, carry, noise, self._conditioning(self._context + lead, 1))

    def _conditioning(self, start: Tensor, count: int) -> list[Tensor]:
        return [ops.take(part, start + ops.arange(count), axis=1) for part in conditioning_of(self._clip)]
