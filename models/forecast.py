"""Forecasts from a trained generator, in the data's units: whole, or a frame at a time."""

import dataclasses
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops, tree

from foreframe.models import backends, noise
from foreframe.models.generators.base import Generator
from foreframe.models.rollout import Carry, Rollout, Start, advance, begin, conditioning_of, repeat_word_embedding
from foreframe.utils.clip import Clip, Tensor, newest_rows
from foreframe.utils.errors import UserError
from foreframe.utils.gaps import fill_gaps
from foreframe.utils.scaling import Scaling, require_finite
from foreframe.utils.tokens import attach, without_word_features

# Rows of a forecast are run together up to about this many pixels, to bound the working memory.
_PIXELS_AT_ONCE = 32 * 64 * 64


class Forecaster:
    """Draws samples for batches of NumPy clips, from the generator's weights as they are at each call."""

    def __init__(self, generator: Generator, scaling: Scaling) -> None:
        self.generator, self.scaling = generator, scaling
        self.layout = without_word_features(generator.layout)  # The layout of the data.
        self.read = backends.active().compile(self._read, generator.weights)
        self.first_frame = backends.active().compile(self._first_frame, generator.weights)
        self.next_frame = backends.active().compile(self._next_frame, generator.weights)

    def __call__(
        self, clip: Clip, numbers: Sequence[int], *, horizon: int, samples: int, seed: int, passes: int = 1
    ) -> np.ndarray:
        """[B,samples,horizon,H,W,C]. Only the context is read; `numbers` give each clip its own noise.

        The horizon is divided evenly among the `passes`, each of which takes the newest frames as its context.
        """
        clip = clip.context(self.layout.context)
        count, _, *frame = clip.frames.shape
        at_once = max(1, _PIXELS_AT_ONCE // (frame[0] * frame[1]))
        futures = np.empty((count * samples, horizon, *frame), "float32")
        owners, sample = np.divmod(np.arange(len(futures)), samples)
        rows = np.stack([np.asarray(numbers)[owners], sample], axis=1).astype("int32")
        first, *later = itertools.pairwise(np.unique(np.arange(passes + 1) * horizon // passes))
        # The samples of an open-loop generator share one reading of their context.
        sharing = samples if self.generator.open_loop else 1
        for group in _split(np.arange(len(futures)), at_once * sharing):
            shared = self._opened(clip.apply(operator.itemgetter(owners[group[::sharing]])))
            for some in _split(group, at_once):
                context = chosen = clip.apply(operator.itemgetter(owners[some]))
                opened, which = shared, (some - group[0]) // sharing
                for start, end in (first, *later):
                    drawn = self._draw(*opened, which, rows[some], np.int32(seed), range(start, end))
                    futures[some, start:end] = drawn = self.restored(drawn[:, None], context.frames)[:, 0]
                    if end < horizon:
                        chosen = _shifted(chosen, drawn)
                        opened, which = self._opened(chosen), np.arange(len(some))
        return futures.reshape(count, samples, horizon, *frame)

    def _opened(self, clip: Clip) -> tuple[Start, list[np.ndarray]]:
        """The contexts as the generator has read them, and their conditioning from the first future frame on."""
        clip, context = self.normalised(clip), self.layout.context
        start = self.read(_conditioned_at(clip, slice(context + 1)))
        return start, [part[:, context:] for part in conditioning_of(clip)]

    def _draw(
        self, start: Start, conditions: list[np.ndarray], which: np.ndarray, rows: np.ndarray, seed: Any, leads: range
    ) -> np.ndarray:
        """The frames that follow the contexts `which`, with the noise of these `rows` and lead times."""
        carry = self.first_frame(start, which.astype("int32"), rows, seed, np.int32(leads[0]))
        frames = [carry.frame]
        for time, lead in enumerate(leads[1:], 1):
            carry = self.next_frame(carry, [part[which, time, None] for part in conditions], rows, seed, np.int32(lead))
            frames.append(carry.frame)
        return np.concatenate([ops.convert_to_numpy(one) for one in frames], axis=1)

    def normalised(self, clip: Clip) -> Clip:
        """A clip's context, and the conditioning that the generator takes, as the network sees them."""
        layout = self.generator.layout
        clip = clip.context(layout.context)
        clip = clip._replace(vectors=clip.vectors if layout.vectors else None, maps=clip.maps if layout.maps else None)
        if clip.vectors is not None and not layout.worded:
            clip = clip._replace(vectors=clip.vectors[..., : layout.vectors])  # Drops another run's label or text.
        if layout.masked and clip.mask is None:
            clip = clip._replace(mask=np.ones_like(clip.frames))
        clip = self.scaling.normalise(clip)
        if clip.mask is not None and not np.all(clip.mask):
            clip = self.with_gaps_filled(clip)
        clip = clip._replace(mask=clip.mask if layout.masked else None)
        return clip.apply(lambda part: np.asarray(part, "float32"))

    def with_gaps_filled(self, clip: Clip, xp: Any = np) -> Clip:
        """A normalised context whose gaps are estimated from other times, unless the network learnt to read gaps."""
        layout = self.layout
        if not layout.traits.fills_gaps or (layout.masked and not self.scaling.fills_gaps):
            return clip
        frames = fill_gaps(clip.frames, clip.mask, context=layout.context, trend=layout.kind == "series", xp=xp)
        return clip._replace(frames=frames, mask=xp.zeros_like(clip.mask) + xp.max(clip.mask, axis=1, keepdims=True))

    def restored(self, futures: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The network's futures [B,S,T,H,W,C] in the units of their context [B,K,H,W,C]."""
        with np.errstate(over="ignore", invalid="ignore"):  # Callers refuse a forecast that has diverged.
            return self.scaling.floored(self.scaling.restore(futures), context)

    def _read(self, clip: Clip) -> Start:
        start = Rollout(self.generator, clip).start()
        return start._replace(encoder=()) if self.generator.open_loop else start

    def _first_frame(self, start: Start, which: Tensor, rows: Tensor, seed: Tensor, lead: Tensor) -> Carry:
        """Each row continues the context `which`, unless the generator feeds back and `start` has a row for each."""
        shape = self.generator.noise_shape(*start.frame.shape[2:4])
        if self.generator.open_loop:
            start = tree.map_structure(lambda part: None if part is None else ops.take(part, which, axis=0), start)
        return begin(self.generator, start, noise.for_forecast(shape, rows, seed=seed, lead=lead))

    def _next_frame(self, carry: Carry, conditions: list[Tensor], rows: Tensor, seed: Tensor, lead: Tensor) -> Carry:
        shape = self.generator.noise_shape(*carry.frame.shape[2:4])
        conditions = repeat_word_embedding(self.generator, carry, conditions)
        return advance(self.generator, carry, noise.for_forecast(shape, rows, seed=seed, lead=lead), conditions)


def _split(numbers: np.ndarray, size: int) -> list[np.ndarray]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def _conditioned_at(clip: Clip, times: slice) -> Clip:
    vectors, maps = (None if part is None else part[:, times] for part in (clip.vectors, clip.maps))
    return clip._replace(vectors=vectors, maps=maps)


def _shifted(context: Clip, future: np.ndarray) -> Clip:
    """The context, shifted forward to end with these frames. A cell that never had data still has none."""
    count = future.shape[1]
    moved = _conditioned_at(context, slice(count, None))
    moved = moved._replace(frames=np.concatenate([context.frames, future], axis=1)[:, count:])
    if context.mask is None:
        return moved
    covered = np.broadcast_to(np.max(context.mask, axis=1, keepdims=True), future.shape)
    return moved._replace(mask=np.concatenate([context.mask, covered], axis=1)[:, count:])


class Forecast:
    """A forecast in progress, which advances a frame at a time. `copy.copy` makes an independent branch.

    Under the same conditioning, its frames are those of a whole forecast with the same seed.
    """

    def __init__(
        self, forecaster: Forecaster, context: Clip, *, samples: int, seed: int, words: np.ndarray | None = None
    ) -> None:
        """`context` has conditioning for its own frames. If the first frame's is missing, it repeats the second's."""
        self.lead = 0  # Frames predicted so far.
        self._forecaster, self._context, self._samples, self._seed = forecaster, context, samples, np.int32(seed)
        self._rows = np.indices((len(context.frames), samples), "int32").reshape(2, -1).T
        self._words = words
        self._carry: Carry | None = None

    def advance(self, conditioning: np.ndarray | None = None) -> np.ndarray:
        """The next frame [N,samples,H,W,C], in the data's units.

        A conditioned run needs that frame's conditioning: actions [N,A] or [A], or maps [N,H,W,D] or [H,W,D].
        """
        forecaster, conditions = self._forecaster, self._checked(conditioning)
        if self._carry is None:
            clip = forecaster.normalised(self._with_next(conditions))
            start = forecaster.read(clip if forecaster.generator.open_loop else clip.apply(self._for_each_sample))
            self._carry = forecaster.first_frame(start, self._rows[:, 0], self._rows, self._seed, np.int32(0))
        else:
            moments = {name: found for name, found in forecaster.scaling.moments.items() if name != "frames"}
            conditions = dataclasses.replace(forecaster.scaling, moments=moments).normalise(conditions)
            parts = [self._for_each_sample(part) for part in conditioning_of(conditions)]
            self._carry = forecaster.next_frame(self._carry, parts, self._rows, self._seed, np.int32(self.lead))
        self.lead += 1
        frames = np.array(ops.convert_to_numpy(self._carry.frame), "float32")
        frames = forecaster.restored(frames.reshape(-1, self._samples, *frames.shape[1:]), self._context.frames)
        return require_finite(frames, self._context.mask, first=self.lead)[:, :, 0]

    def _for_each_sample(self, part: np.ndarray) -> np.ndarray:
        return np.repeat(part, self._samples, axis=0)

    def _checked(self, conditioning: np.ndarray | None) -> Clip:
        """One frame's conditioning, as a clip without frames."""
        layout, (count, _, height, width, _) = self._forecaster.layout, self._context.frames.shape
        if not (layout.vectors or layout.maps):
            if conditioning is not None:
                raise UserError("The run was trained without conditioning, so `advance` takes none.")
            return Clip(None)
        row = (layout.vectors,) if layout.vectors else (height, width, layout.maps)
        if conditioning is None or np.shape(conditioning) not in (row, (count, *row)):
            found = "none" if conditioning is None else np.shape(conditioning)
            raise UserError(f"`advance` needs conditioning of the shape {(count, *row)} or {row}, got {found}.")
        part = np.broadcast_to(np.asarray(conditioning, "float32"), (count, *row))[:, None]
        return Clip(None, vectors=part) if layout.vectors else Clip(None, maps=part)

    def _with_next(self, conditions: Clip) -> Clip:
        """The context, with conditioning for its own frames and the first predicted one."""
        length = self._context.frames.shape[1] + 1

        def joined(past: np.ndarray | None, coming: np.ndarray | None) -> np.ndarray | None:
            if coming is None:
                return None
            return newest_rows(coming if past is None else np.concatenate([past, coming], axis=1), length)

        context = self._context
        vectors, maps = joined(context.vectors, conditions.vectors), joined(context.maps, conditions.maps)
        return attach(context._replace(vectors=vectors, maps=maps), self._words, length)
