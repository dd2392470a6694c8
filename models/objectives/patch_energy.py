"""The general objective: energy scores of two samples, over patches, edges and whole frames.

Each is a proper score, lowest when samples are spread as the truth is. Patches reward the right motion at several
scales, and edge strength rewards a sample that is as sharp as the truth even where it is misplaced.
"""

import math

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.base import Generator, at_leads
from foreframe.models.layers import to_patches
from foreframe.models.layers.resampling import pool, soften
from foreframe.models.objectives.base import Loss, Objective
from foreframe.models.objectives.batch import Batch
from foreframe.models.rollout import Rollout
from foreframe.utils.clip import Tensor

_LEADS = 2  # Frames of each sample that are drawn and scored.
_OPENING_STEPS = 500  # Until then, only the nearer leads are picked.
_FAIRNESS = 0.95  # Of the reward for spread. At 1, a wild sample would cost nothing beside a perfect one.
_SIDES = 8  # Frames are padded to a multiple of this.
_SCALE = 10.0  # Brings the gradient's norm near 1, for --clip_norm.


class PatchEnergy(Objective):
    """It scores a few lead times of each clip, picked at random, unless smoothing over time needs them all."""

    def loss(self, generator: Generator, batch: Batch) -> Loss:
        """The weighted sum of the scores, and the generator's own penalty."""
        clip, context = batch.clip, self.layout.context
        in_time = self.options.kernel in ("1d", "3d")
        leads = np.tile(np.arange(self.layout.horizon, dtype="int32"), (clip.frames.shape[0], 1))
        leads = ops.convert_to_tensor(leads) if in_time else self._pick_leads(batch)
        shape = (self.layout.horizon, *generator.noise_shape(*clip.frames.shape[2:4]))
        rollout = Rollout(generator, clip, teacher_forced=generator.options.teacher_forcing)
        drawn = rollout.draw_at([batch.noise(*shape), batch.noise(*shape)], leads)

        mask = None if clip.mask is None else at_leads(clip.mask, context + leads)

        def prepared(frames: Tensor) -> Tensor:
            if in_time:
                return batch.smooth(ops.concatenate([clip.frames[:, :context], frames], axis=1), clip.mask)[:, context:]
            return batch.smooth(frames, mask)

        samples = ops.concatenate([prepared(one) for one in ops.split(drawn.frames, 2)])
        truth = prepared(at_leads(clip.frames, context + leads))
        # Pictures are scored from -1 to 1, which is about the range of standardised fields.
        stretch = 2.0 if self.layout.bounded else 1.0
        energy = score(stretch * samples, stretch * truth)
        return Loss(_SCALE * (energy + stretch * drawn.penalty), {"patch_energy": energy})

    def _pick_leads(self, batch: Batch) -> Tensor:
        """[B,_LEADS]: one from each band of the horizon, and nearer ones more often."""
        uniform = 0.5 + 0.5 * ops.erf(batch.noise(_LEADS) / math.sqrt(2))
        opened = ops.minimum(0.2 + 0.8 * ops.cast(batch.step, "float32") / _OPENING_STEPS, 1.0)
        share = ops.power((np.arange(_LEADS, dtype="float32") + uniform) / _LEADS, 1.3) * opened
        return ops.minimum(ops.cast(share * self.layout.horizon, "int32"), self.layout.horizon - 1)


def score(samples: Tensor, truth: Tensor) -> Tensor:
    """Of two samples of each clip, one after the other on axis 0: [2B,T,H,W,C], [B,T,H,W,C] -> a number."""
    pairs = zip(_views(samples), _views(truth), strict=True)
    return sum(weight * _energy(ours, real) for (weight, ours), (_, real) in pairs)


def _views(frames: Tensor) -> list[tuple[float, Tensor]]:
    """What is scored of [B,T,H,W,C], each with its weight. A distance is taken over the last axis."""
    height, width = frames.shape[2:4]
    if height % _SIDES or width % _SIDES:
        frames = ops.pad(frames, ((0, 0), (0, 0), (0, -height % _SIDES), (0, -width % _SIDES), (0, 0)))
    edges, small = _edge_strength(frames), pool(frames, 4)
    # Squares that overlap pull a misplaced object towards its place; inside one square it could not tell.
    small_edges, soft = pool(edges, 4), soften(small)
    return [
        (1.0, to_patches(frames, 4)),
        (1.0, small),
        (1.0, soft),
        (2.0, soften(pool(soft, 2))),
        (0.5, ops.reshape(small, (small.shape[0], -1))),  # All places and leads together.
        (0.25, to_patches(edges, 4)),
        (0.5, small_edges),
        (2.0, ops.mean(small_edges, axis=(2, 3))),
    ]


@fused
def _edge_strength(frames: Tensor) -> Tensor:
    """From differences along the diagonals, so that a chequered grain earns nothing."""
    falling, rising = frames[:, :, 1:, 1:] - frames[:, :, :-1, :-1], frames[:, :, :-1, 1:] - frames[:, :, 1:, :-1]
    strength = ops.sqrt(ops.mean(ops.square(falling) + ops.square(rising), axis=-1, keepdims=True) / 2 + 1e-4)
    return ops.pad(strength, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)))


@fused
def _energy(samples: Tensor, truth: Tensor) -> Tensor:
    """The score of two samples, one after the other on axis 0."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return ops.mean(ops.sqrt(ops.mean(ops.square(a - b), axis=-1) + 1e-6))

    first, second = ops.split(samples, 2)
    return (distance(first, truth) + distance(second, truth) - _FAIRNESS * distance(first, second)) / 2
