"""The CRPS of each cell, and of means and roughness over larger squares: the objective for rain.

That of single cells alone would be as low for white noise of the right size as for showers.
"""

import itertools
import math

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.base import Generator, at_leads
from foreframe.models.layers.resampling import pool
from foreframe.models.layers.residual import absolute
from foreframe.models.layers.shapes import pad_to_multiple
from foreframe.models.objectives.base import Loss, Objective
from foreframe.models.objectives.batch import Batch
from foreframe.models.rollout import Rollout
from foreframe.utils.clip import Tensor

_SAMPLES, _LEADS = 3, 2  # Drawn of each clip.
_LARGEST_SQUARE = 16
_SPREAD_WEIGHT = 0.97  # At 1 (the fair score), one wild sample would cost nothing.
_CALM = 0.1  # A clip's weight is the inverse of its context's mean change plus this, so that light rain counts too.


class Crps(Objective):
    """It scores a few lead times of each clip, picked at random."""

    def loss(self, generator: Generator, batch: Batch) -> Loss:
        """The weighted sum of the scores, and the generator's own penalty."""
        clip, context, horizon = batch.clip, self.layout.context, self.layout.horizon
        shares = (np.arange(_LEADS, dtype="float32") + 0.5 + 0.5 * ops.erf(batch.noise(_LEADS) / math.sqrt(2))) / _LEADS
        leads = ops.minimum(ops.cast(shares * horizon, "int32"), horizon - 1)
        shape = (horizon, *generator.noise_shape(*clip.frames.shape[2:4]))
        rollout = Rollout(generator, clip, teacher_forced=generator.options.teacher_forcing)
        drawn = rollout.draw_at([batch.noise(*shape) for _ in range(_SAMPLES)], leads)

        mask = None if clip.mask is None else at_leads(clip.mask, context + leads)
        samples = ops.concatenate([batch.smooth(one, mask) for one in ops.split(drawn.frames, _SAMPLES)])
        truth = batch.smooth(at_leads(clip.frames, context + leads), mask)
        change = ops.mean(ops.abs(clip.frames[:, context - 1] - clip.frames[:, max(context - 2, 0)]), axis=(1, 2, 3))
        pairs = zip(_features(samples), _features(truth), strict=True)
        scores = [weight * _crps(ours, real) for (weight, ours), (_, real) in pairs]
        return Loss(ops.mean(sum(scores) / (change + _CALM)) + drawn.penalty, {"crps": ops.mean(scores[0])})


def _features(maps: Tensor) -> list[tuple[float, Tensor]]:
    """What is scored of [B,T,H,W,C], each with its weight."""
    maps = pad_to_multiple(maps, _LARGEST_SQUARE)
    small = pool(maps, 4)
    return [
        (1.0, maps),
        (0.5, small),
        (0.5, pool(small, 4)),
        (0.5, pool(_roughness(maps), 8)),
        (0.25, pool(_roughness(small), 4)),
    ]


@fused
def _roughness(maps: Tensor) -> Tensor:
    corner = maps[:, :, :-1, :-1]
    steps = absolute(maps[:, :, 1:, :-1] - corner) + absolute(maps[:, :, :-1, 1:] - corner)
    return ops.pad(steps, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)))


@fused
def _crps(samples: Tensor, truth: Tensor) -> Tensor:
    """The mean over each clip's cells: samples [S*B,T,H,W,C], one after another on axis 0, and [B,T,H,W,C] -> [B]."""
    each = ops.split(samples, samples.shape[0] // truth.shape[0])
    error = sum(absolute(one - truth) for one in each) / len(each)
    spread = sum(absolute(a - b) for a, b in itertools.combinations(each, 2)) / (len(each) * (len(each) - 1))
    return ops.mean(error - _SPREAD_WEIGHT * spread, axis=(1, 2, 3, 4))
