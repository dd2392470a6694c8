"""A generator for rain: the last map is split into scales and advected, and each scale gives way to noise.

That is the idea of STEPS (Bowler, Pierce and Seed, 2006). Here a small network sets, for each place and lead time, how
much of each scale is kept, how strong its noise is, and how the rain grows or fades. It sees only averages over round
windows, so it has no preferred direction, and a few storms are enough to train it.

Inside, rain is a level: about its cube root, with 0 and less for dry. The network sees levels over that of the rain
nearby, so that what it learns from one storm holds for a heavier one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.generators.base import Generator, Sampled, at_leads
from foreframe.models.layers import advection, cut, points, spread
from foreframe.models.layers.advection import beyond, filled, grid_indices, mirrored
from foreframe.models.layers.resampling import blur, box_blur, pool, smooth_noise, upsample
from foreframe.models.layers.residual import Linear
from foreframe.models.layers.shapes import depth_to_space, pad_to_multiple
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.errors import UserError

_CELL = 4  # The stride at which the network works.
_PAST = 4  # Only this many of the newest maps are read.
_POWER, _KNEE = 0.35, 0.05  # Of the level, and the rain below which it is linear, over the mean of wet cells.
_SCALES = (1.0, 2.5, 6.0, 14.0)  # The widths of the blurs that split the coarse map, in cells.
_NOISE_SCALES = (0.5, 1.2, 3.0, 7.0)
_MOTION_SCALES = (10.0, 2.0)  # The widths of the flow's errors, beside one that is the same everywhere.
# Of the noise from one step to the next: at half resolution, at each of its scales, and for the flow.
_CORRELATIONS = np.array([0.6] * 4 + [0.75, 0.88, 0.95, 0.98] + [0.995] * 4 + [0.95] * 2, "float32")
_IN_LEVELS, _SHARES, _FINE_BANDS = 9, 7, 3  # Features that grow with the rain, those that do not, and bands.


class Encoded(NamedTuple):
    """The encoded context. Each part is [B,1,...]."""

    last: Tensor  # The newest map, for its size.
    near_flow: Tensor  # These three are at each cell.
    far_flow: Tensor
    features: Tensor  # The blurs of `_SCALES` come first, and the level of the rain nearby is last.
    fine_table: Tensor  # A `corner_table` of the bands that are finer than the first blur.


class Cascade(Generator):
    """Takes one variable that rests at its least value, as rain does."""

    open_loop = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        if layout.channels > 1 or layout.vectors or layout.bounded:
            raise UserError(
                "--model=cascade takes maps of one physical variable, such as rain, without actions or text."
            )
        self.dry = self.add_weight((), "zeros", trainable=False, name="dry")
        self.wet = self.add_weight((), "ones", trainable=False, name="wet")
        width = 4 * options.g_filter_size
        self.out_motion = Linear(options, 3, 6, gain=0)
        self.read = Linear(options, _IN_LEVELS + _SHARES + 1 + 3 + 3 + layout.maps, width, gain=1.4)
        self.hidden = Linear(options, width, width, gain=1.4)
        self.out = Linear(options, width, 2 + len(_SCALES) + _FINE_BANDS + len(_NOISE_SCALES) + 1, gain=0)

    def calibrate(self, clip: Clip) -> None:
        """Measures the value of a dry cell, and the mean of the wet ones above it."""
        known = np.asarray(clip.frames if clip.mask is None else clip.frames[np.asarray(clip.mask) > 0])
        dry = np.quantile(known, 0.01) if known.size else 0.0
        self.dry.assign(dry)
        self.wet.assign(known[known > dry].mean() - dry if (known > dry).any() else 1.0)

    def noise_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """A channel for each of `_CORRELATIONS`, at each cell."""
        rows, columns = (math.ceil(side / advection.STRIDE) * advection.STRIDE // _CELL for side in (height, width))
        return rows, columns, len(_CORRELATIONS)

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The context [B,T,H,W,inputs] -> the fields of an `Encoded`, and no state."""
        newest = np.maximum(np.arange(-_PAST, 0) + inputs.shape[1], 0).astype("int32")
        maps = _padded(ops.take(self.forward_filled(inputs), newest, axis=1))
        known = ops.ones_like(maps[:, -1:])
        if self.layout.masked:
            known = _padded(ops.max(inputs[..., 1:2], axis=1, keepdims=True))
        rain = ops.relu(maps - self.dry) / self.wet
        levels = _level(rain) * known
        near, far = (upsample(flow, advection.STRIDE // _CELL) for flow in advection.steady_flows(levels, known))

        present = pool(known, _CELL)
        coarse = pool(levels, _CELL) / ops.maximum(present, 1e-3)
        blurs = [filled(coarse[:, -1:], present, sigma) for sigma in _SCALES]
        smooth = upsample(blurs[0], _CELL)
        last = ops.where(known > 0, levels[:, -1:], smooth)
        once = box_blur(last)
        thrice = box_blur(box_blur(box_blur(once)))
        bands = ops.concatenate([last - once, once - thrice, thrice - smooth], axis=-1)

        def change(steps: int) -> Tensor:
            """How the rain has changed along its path."""
            sources = grid_indices(present) + steps * near / _CELL
            earlier = points.sample(
                points.corner_table(ops.concatenate([coarse[:, -1 - steps, None], present], -1)), sources
            )
            return (coarse[:, -1:] - earlier[..., :1]) * earlier[..., 1:] * present * ops.exp(-beyond(sources))

        trend, is_wet = change(_PAST - 1), pool(ops.minimum(4 * levels[:, -1:], 1.0), _CELL)
        around = [trend, ops.abs(change(1)), pool(ops.abs(last - smooth), _CELL), pool(rain[:, -1:] * known, _CELL)]
        around = filled(ops.concatenate(around, axis=-1), present, 2.5)
        in_levels = [*blurs, 2 * around[..., :3], _level(around[..., 3:]), 2 * filled(trend, present, 8.0)]
        shares = [is_wet, filled(is_wet, present, 2.5), blur(present, 1.0)]
        shares.append(_unsteadiness(coarse[:, -1:], change(1), trend, present))
        nearby = filled(blurs[0], blurs[0] * present, 10.0) + 0.5
        features = ops.concatenate([*in_levels, *shares, nearby], axis=-1)
        encoded = Encoded(inputs[:, -1:, :, :, :1], near, far, features, points.corner_table(bands))
        return [ops.stop_gradient(part) for part in encoded], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """A map for each entry of the noise [B,T,...]: [B,T,H,W,1], and the state after the last."""
        state, ages, correlated = _advance(state, noise)
        return self._render(features, ages, correlated), state

    def decode_at(self, features: list[Tensor], noise: Tensor, leads: Tensor) -> Sampled:
        """Draws only the maps at `leads`."""
        count, (_, ages, correlated) = len(Encoded._fields), _advance(None, noise)
        features = [*features[:count], *(at_leads(maps, leads) for maps in features[count:])]
        return Sampled(self._render(features, at_leads(ages, leads), at_leads(correlated, leads)))

    def _render(self, features: list[Tensor], ages: Tensor, noise: Tensor) -> Tensor:
        context, maps = Encoded(*features[: len(Encoded._fields)]), features[len(Encoded._fields) :]
        fine_noise, coarse_noise, motion_noise = ops.split(noise, [4, 4 + len(_NOISE_SCALES)], axis=-1)
        lead = ops.concatenate([ages / (ages + 2), ages / (ages + 6), ages / (ages + 18)], axis=-1)
        shift = self._displacement(context, ages, lead, motion_noise)

        # What comes in over an edge is the mirror image of what lies inside, and the network knows how far it is.
        sources = grid_indices(shift) + shift / _CELL
        outside, inside = ops.stop_gradient(beyond(sources)), mirrored(sources)
        seen = points.sample(points.corner_table(context.features), inside)
        scales = zip(ops.split(coarse_noise, len(_NOISE_SCALES), axis=-1), _NOISE_SCALES, strict=True)
        coarse_noise = _moved(
            ops.concatenate([smooth_noise(part, sigma) for part, sigma in scales], axis=-1), ops.stop_gradient(inside)
        )
        speed = ops.stop_gradient(ops.sqrt(ops.sum(ops.square(shift), axis=-1, keepdims=True)))
        where = [ops.tanh(outside / 1.5), ops.tanh(outside / 8), ops.tanh(speed / 40), 2 * spread(lead, seen) - 1]
        in_levels, shares, nearby = ops.split(ops.stop_gradient(seen), [_IN_LEVELS, _IN_LEVELS + _SHARES], axis=-1)
        x = self.read(
            2 * in_levels / nearby,
            shares,
            0.5 * ops.log(nearby),
            *where,
            *(pool(_padded(part), _CELL) for part in maps),
        )
        outputs = self.out(ops.silu(self.hidden(ops.silu(x)))) * lead[..., 1:2]
        sizes = np.cumsum([1, 1, len(_SCALES), _FINE_BANDS]).tolist()
        growth, damping, gains, fine_gains, strengths = ops.split(outputs, sizes, axis=-1)
        damping = (0.5 * damping + 0.1 * lead[..., 1:2]) / nearby
        strengths = 0.5 * nearby * (strengths + 0.3 * lead[..., 1:2])

        blurs = seen[..., : len(_SCALES)]
        bands = blurs - ops.concatenate([blurs[..., 1:], ops.zeros_like(growth)], axis=-1)
        coarse = ops.sum(bands * (1 + gains), axis=-1, keepdims=True) + nearby * growth
        coarse = coarse + ops.sum(strengths[..., 1:] * coarse_noise, axis=-1, keepdims=True)
        half = upsample(coarse, 2) + upsample(strengths[..., :1], 2) * depth_to_space(fine_noise, 2)
        shift, gains = upsample(shift, _CELL), upsample(ops.concatenate([damping, 1 + fine_gains], axis=-1), _CELL)
        rain = _as_rain(upsample(half, 2), context.fine_table, shift, gains)
        return self.dry + self.wet * cut(rain, *context.last.shape[2:4])

    def _displacement(self, context: Encoded, ages: Tensor, lead: Tensor, noise: Tensor) -> Tensor:
        """Where the rain of each cell comes from, in pixels: along a perturbed flow, by the midpoint rule."""
        gain, blend, in_proportion, *sizes = ops.split(self.out_motion(2 * lead - 1), 6, axis=-1)
        flow = context.near_flow + ops.sigmoid(2 * blend) * (context.far_flow - context.near_flow)
        halfway = ops.stop_gradient(grid_indices(flow) + ages * flow / (2 * _CELL))
        flow = _moved(flow, halfway) * (1 + 0.3 * gain)
        speed = ops.sqrt(ops.sum(ops.square(context.far_flow), axis=-1, keepdims=True) + 1e-6)
        everywhere, *locally = ops.split(noise, 1 + len(_MOTION_SCALES), axis=-1)
        errors = [everywhere[:, :, :1, :1], *map(smooth_noise, locally, _MOTION_SCALES)]
        error = sum((0.4 + size) * one for size, one in zip(sizes, errors, strict=True))
        return ages * (flow + 0.3 * (1 + 0.2 * ops.exp(in_proportion) * speed) * error)


def _unsteadiness(now: Tensor, step: Tensor, trend: Tensor, present: Tensor) -> Tensor:
    """How much of the rain's pattern has changed along its path, at several scales: in one step, and in three."""
    maps = ops.concatenate([now, step, trend], axis=-1)
    first, second, third = (filled(maps, present, sigma) for sigma in _SCALES[:3])
    bands = [maps - first, first - second, second - third]
    changes = [bands[0][..., 1:2], bands[1][..., 1:], bands[2][..., 2:]]
    patterns = [bands[0][..., :1], bands[1][..., :1], bands[1][..., :1], bands[2][..., :1]]
    changed, whole = ops.split(filled(ops.square(ops.concatenate(changes + patterns, -1)), present, 8.0), 2, axis=-1)
    return 2 * ops.sqrt(ops.relu(changed) / (changed + whole + 1e-5)) - 1


def _padded(maps: Tensor) -> Tensor:
    return pad_to_multiple(maps, advection.STRIDE)


def _moved(maps: Tensor, indices: Tensor) -> Tensor:
    """Samples each of [B,T,h,w,D] at its own indices [B,T,h,w,2]."""
    single, places = (ops.reshape(part, (-1, 1, *part.shape[2:])) for part in (maps, indices))
    return ops.reshape(points.sample(points.corner_table(single), places), (-1, *maps.shape[1:]))


def _advance(state: Any, noise: Tensor) -> tuple[Any, Tensor, Tensor]:
    """The last state, the steps since the context [B,T,1,1,1], and noise that is correlated in time."""

    def step(before: tuple[Tensor, Tensor], given: list[Tensor]) -> tuple[tuple[Tensor, Tensor], Tensor]:
        age, earlier = before
        correlation = ops.minimum(age, 1.0) * _CORRELATIONS
        now = correlation * earlier + ops.sqrt(1 - correlation * correlation) * given[0]
        return (age + 1, now), now

    state = state or (ops.zeros_like(noise[:, 0, :1, :1, :1]), ops.zeros_like(noise[:, 0]))
    ages = state[0][:, None] + np.arange(1, noise.shape[1] + 1, dtype="float32")[:, None, None, None]
    state, correlated = backends.active().scan(step, state, [noise])
    return state, ages, correlated


@backends.fused
def _as_rain(coarse: Tensor, fine_table: Tensor, shift: Tensor, gains: Tensor) -> Tensor:
    """Adds the fine bands, moved, and turns levels into rain. Dry is just below 0, so that rounding leaves it dry."""
    bands = points.sample(fine_table, mirrored(grid_indices(shift) + shift))
    damping, *gains = ops.split(gains, 1 + _FINE_BANDS, axis=-1)
    level = coarse + sum(band * gain for band, gain in zip(ops.split(bands, _FINE_BANDS, axis=-1), gains, strict=True))
    level = level / ops.sqrt(1 + ops.square(damping * level))  # Or noise on a heavy shower would make a deluge.
    return ops.power(_POWER * ops.relu(level) + _KNEE**_POWER, 1 / _POWER) - _KNEE - 1e-4


def _level(rain: Tensor) -> Tensor:
    """The Box-Cox transform, shifted so that dry is 0."""
    return (ops.power(rain + _KNEE, _POWER) - _KNEE**_POWER) / _POWER
