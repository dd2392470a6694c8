"""Forecasts of any length from a trained generator: the graph behind predict, evaluate and export."""

from typing import Any

import numpy as np
import tensorflow as tf

from models import noise
from models.generators.base import Generator
from models.rollout import Carry, Rollout
from utils.clip import Clip, Tensor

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

        drawn = tf.map_fn(for_row, rows, fn_output_signature=tf.float32)
        return tf.ensure_shape(drawn, (clip.frames.shape[0], *shape))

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
    """Draws samples for batches of NumPy clips, compiling once for each size of frame and batch."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._compiled = tf.function(
            lambda clip, rows, horizon, seed: forecast(generator, clip, rows, horizon=horizon, seed=seed),
            autograph=False,
        )

    def __call__(self, clip: Clip, *, horizon: int, samples: int, seed: int, first: int = 0) -> np.ndarray:
        """[B,samples,horizon,H,W,C] for clips numbered from `first`. Only their context is read."""
        clip = clip.context(self._generator.layout.context)
        count, _, *frame = clip.frames.shape
        rows = np.stack(np.divmod(np.arange(count * samples, dtype="int32"), samples), axis=1)
        parts = -(-len(rows) // max(1, _PIXELS_AT_ONCE // (frame[0] * frame[1])))
        size = -(-len(rows) // parts)
        futures = np.empty((len(rows), horizon, *frame), "float32")
        for start in range(0, len(rows), size):
            # The last part is filled up with repeats, since a new batch size would compile again.
            part = np.resize(rows[start : start + size], (size, 2))
            contexts = clip.apply(lambda array: array[part[:, 0]])  # noqa: B023
            numbers = part + np.array([first, 0], "int32")
            drawn = self._compiled(contexts, numbers, tf.constant(horizon), tf.constant(seed))
            futures[start : start + size] = drawn.numpy()[: len(rows) - start]
        return futures.reshape(count, samples, horizon, *frame)
