"""The default objective: energy scores of two samples, over patches, edges and whole frames.

Each is a proper scoring rule, lowest for the true distribution. Patches reward the right motion at several
scales, and edge strength rewards a sample that is as sharp as the truth even where it is misplaced.
"""

import math

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.base import Generator, at_leads
from foreframe.models.layers import to_patches
from foreframe.models.layers.resampling import box_blur, pool
from foreframe.models.objectives.base import Loss, Objective
from foreframe.models.objectives.batch import Batch
from foreframe.models.rollout import Rollout
from foreframe.utils.clip import Tensor

_SPREAD_WEIGHT = 0.95  # At 1 (the fair score), an outlier would cost nothing if the other sample were perfect.
_PAD_TO = 8  # Frames are padded to a multiple of this.
_USUAL_CHANGE = 0.04  # From one frame to the next, in pictures from -1 to 1.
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
        value_scale = 2.0 if self.layout.bounded else 1.0
        weights = self._clip_weights(value_scale * clip.frames[:, :context]) if self.options.calm_weight else None
        energy = score(value_scale * samples, value_scale * truth, weights)
        loss = _SCALE * (energy + value_scale * drawn.penalty)
        # A gap would be tracked as a thing that stands still.
        if not (self.options.track_weight and drawn.tracking_loss and clip.mask is None):
            return Loss(loss, {"patch_energy": energy})
        tracking = drawn.tracking_loss(clip.frames[:, context:])
        return Loss(loss + self.options.track_weight * tracking, {"patch_energy": energy, "tracking": tracking})

    def _clip_weights(self, context: Tensor) -> Tensor:
        """[B]. The scores stay proper, since the weights depend on the context alone."""
        change = ops.mean(ops.abs(context[:, -1] - context[:, -2:][:, 0]), axis=(1, 2, 3))
        return ops.power(_USUAL_CHANGE / (change + _USUAL_CHANGE / 5), self.options.calm_weight)

    def _pick_leads(self, batch: Batch) -> Tensor:
        """[B,scored_leads]: lead times by stratified sampling over the horizon, with a bias toward short ones."""
        count = self.options.scored_leads
        uniform = 0.5 + 0.5 * ops.erf(batch.noise(count) / math.sqrt(2))
        reach = ops.minimum(0.2 + 0.8 * ops.cast(batch.step, "float32") / self.options.curriculum_steps, 1.0)
        share = ops.power((np.arange(count, dtype="float32") + uniform) / count, self.options.lead_bias) * reach
        return ops.minimum(ops.cast(share * self.layout.horizon, "int32"), self.layout.horizon - 1)


def score(samples: Tensor, truth: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted energy scores of two samples, concatenated on axis 0: [2B,T,H,W,C], [B,T,H,W,C] -> a scalar.

    `weights` [B] are those of the clips.
    """
    pairs = zip(_features(samples), _features(truth), strict=True)
    scores = sum(weight * _energy(ours, real) for (weight, ours), (_, real) in pairs)
    return ops.mean(scores if weights is None else weights * scores)


def _features(frames: Tensor) -> list[tuple[float, Tensor]]:
    """The features of [B,T,H,W,C] that are scored, each with its weight. Distances are over the last axis."""
    height, width = frames.shape[2:4]
    if height % _PAD_TO or width % _PAD_TO:
        frames = ops.pad(frames, ((0, 0), (0, 0), (0, -height % _PAD_TO), (0, -width % _PAD_TO), (0, 0)))
    edges, small = _edge_strength(frames), pool(frames, 4)
    # Overlapping windows give a misplaced object a gradient toward its true position; disjoint ones do not.
    small_edges, blurred = pool(edges, 4), box_blur(small)
    return [
        (1.0, to_patches(frames, 4)),
        (1.0, small),
        (1.0, blurred),
        (2.0, box_blur(pool(blurred, 2))),
        (0.5, ops.reshape(small, (small.shape[0], -1))),  # All positions and leads together.
        (0.25, to_patches(edges, 4)),
        (0.5, small_edges),
        (2.0, ops.mean(small_edges, axis=(2, 3))),
    ]


@fused
def _edge_strength(frames: Tensor) -> Tensor:
    """The Roberts cross: differences along the diagonals, so that a checkerboard artefact does not count as edges."""
    falling, rising = frames[:, :, 1:, 1:] - frames[:, :, :-1, :-1], frames[:, :, :-1, 1:] - frames[:, :, 1:, :-1]
    strength = ops.sqrt(ops.mean(ops.square(falling) + ops.square(rising), axis=-1, keepdims=True) / 2 + 1e-4)
    return ops.pad(strength, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)))


@fused
def _energy(samples: Tensor, truth: Tensor) -> Tensor:
    """The energy score of two samples, concatenated on axis 0: [B]."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        lengths = ops.sqrt(ops.mean(ops.square(a - b), axis=-1) + 1e-6)
        return ops.mean(ops.reshape(lengths, (a.shape[0], -1)), axis=1)

    first, second = ops.split(samples, 2)
    return (distance(first, truth) + distance(second, truth) - _SPREAD_WEIGHT * distance(first, second)) / 2
