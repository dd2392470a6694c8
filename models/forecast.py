"""Forecasts of any length from a trained generator: the graph behind predict, evaluate and export."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from foreframe.models import noise
from foreframe.models.generators.base import Generator
from foreframe.models.rollout import Carry, Rollout
from foreframe.utils.clip import Clip, Tensor
from foreframe.utils.scaling import Scaling

# Rows of a forecast are run together up to about this many pixels, to bound the working memory.
_PIXELS_AT_ONCE = 32 * 64 * 64


def forecast(generator: Generator, clip: Clip, rows: Tensor, *, horizon: Tensor, seed: Tensor) -> Tensor:
    """One future for each clip: [B,horizon,H,W,C], in the units that the network sees.

    `rows` [B,2] holds each row's clip number and sample number. A frame's noise depends on those, the
    seed and its lead time alone: not on the batch that it is in, nor on how far the forecast goes.
    """
    shape = (1, *generator.noise_shape(*clip.frames.shape[2:4]))

    def noise_at(lead: Tensor) -> Tensor:
        def for_row(row: Tensor) -> Tensor:
            return noise.normal(shape, noise.key(seed, noise.FORECAST, row[0], row[1], lead))

        return tf.map_fn(for_row, rows, fn_output_signature=tf.float32)

    def advance(lead: Tensor, carry: Carry, frames: tf.TensorArray) -> Any:
        after = rollout.next(carry, noise_at(lead), lead=lead)
        after = tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), after, carry)
        return lead + 1, after, frames.write(lead, after.frame[:, 0])

    rollout = Rollout(generator, clip)
    first = rollout.first(noise_at(0))
    frames = tf.TensorArray(tf.float32, size=horizon).write(0, first.frame[:, 0])
    frames = tf.while_loop(lambda lead, *_: lead < horizon, advance, (1, first, frames), parallel_iterations=1)[2]
    return tf.transpose(frames.stack(), (1, 0, 2, 3, 4))


class Forecaster:
    """Draws samples for batches of NumPy clips in the data's units, compiling once for each frame size."""

    def __init__(self, generator: Generator, scaling: Scaling) -> None:
        self.generator, self.scaling = generator, scaling
        self._graphs: dict[Clip, Any] = {}

    def __call__(self, clip: Clip, numbers: Sequence[int], *, horizon: int, samples: int, seed: int) -> np.ndarray:
        """[B,samples,horizon,H,W,C]. Only the context is read; `numbers` give each clip its own noise."""
        layout = self.generator.layout
        clip = clip.context(layout.context)
        clip = clip._replace(vectors=clip.vectors if layout.vectors else None, maps=clip.maps if layout.maps else None)
        if layout.masked and clip.mask is None:
            clip = clip._replace(mask=np.ones_like(clip.frames))
        # A network that never saw gaps is shown the mean in their place.
        clip = self.scaling.normalise(clip)._replace(mask=clip.mask if layout.masked else None)
        count, _, *frame = clip.frames.shape
        graph, at_once = self._graph(clip), max(1, _PIXELS_AT_ONCE // (frame[0] * frame[1]))
        futures = np.empty((count * samples, horizon, *frame), "float32")
        for start in range(0, len(futures), at_once):
            which, sample = np.divmod(np.arange(start, min(start + at_once, len(futures))), samples)
            rows = np.stack([np.asarray(numbers)[which], sample], axis=1).astype("int32")
            drawn = graph(clip.apply(operator.itemgetter(which)), rows, tf.constant(horizon), tf.constant(seed))
            futures[start : start + at_once] = self.scaling.restore(drawn.numpy())
        return futures.reshape(count, samples, horizon, *frame)

    def _graph(self, clip: Clip) -> Any:
        spec = clip.apply(lambda part: tf.TensorSpec((None, *part.shape[1:])))
        if spec not in self._graphs:

            def run(clip: Clip, rows: Tensor, horizon: Tensor, seed: Tensor) -> Tensor:
                return forecast(self.generator, clip, rows, horizon=horizon, seed=seed)

            whole = tf.TensorSpec((), tf.int32)
            traced = tf.function(run, autograph=False)
            self._graphs[spec] = traced.get_concrete_function(spec, tf.TensorSpec((None, 2), tf.int32), whole, whole)
        return self._graphs[spec]
