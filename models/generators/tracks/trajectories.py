"""Follows each fine position of the last frame back through the context, by optical flow."""

from keras import ops

from foreframe.models.generators.tracks import FINE
from foreframe.models.layers import points
from foreframe.models.layers.resampling import drift
from foreframe.utils.clip import Tensor

STEPS = 7  # How far back it is followed.


def past_velocities(grey: Tensor) -> Tensor:
    """Frames [B,T,H,W,1] of unit variance -> [B,1,H/FINE,W/FINE,2*STEPS], newest first, in pixels a frame.

    Those before the first frame are 0.
    """
    grey = grey[:, -STEPS - 1 :]
    count, size = grey.shape[1] - 1, grey.shape[2:]
    if not count:
        return ops.tile(ops.zeros_like(grey[:, :, ::FINE, ::FINE]), (1, 1, 1, 1, 2 * STEPS))
    backward = drift(*(ops.reshape(part, (-1, 1, *size)) for part in (grey[:, :-1], grey[:, 1:])), refinements=2)
    tables = ops.reshape(points.corner_table(backward), (-1, count, *backward.shape[2:4], 8))
    place, velocities = points.centres(backward, FINE), list[Tensor]()
    for table in reversed(ops.split(tables, count, axis=1)):
        step = points.sample(table, place / FINE - 0.5) if velocities else table[..., :2]
        place = step + place
        velocities.append(-step)
    return ops.stop_gradient(ops.concatenate(velocities + [ops.zeros_like(step)] * (STEPS - count), axis=-1))
