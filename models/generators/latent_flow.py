"""The default generator: a stochastic latent state advances in time, and is decoded into a flow and new colour.

The context is encoded once, at 1/4, 1/8 and 1/16 of its size. Only the coarsest level advances, driven by noise and
conditioning. Each frame is the last real frame, warped by the flow and blended with the new colour. Generated frames
are never fed back, so they stay sharp and errors do not build up. Internally, pictures run from -1 to 1, and frames
are padded to a multiple of `CELL`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.generators.base import Sampled, at_leads
from foreframe.models.generators.calibrated import CalibratedGenerator, correlated_noise
from foreframe.models.layers import cut, spread, to_patches
from foreframe.models.layers.action_conditioning import CELL, PATCH, ActionConditioning
from foreframe.models.layers.normalisation import rms_norm
from foreframe.models.layers.resampling import drift, lucas_kanade, pool, unwarped, upsample, warp, warp_table
from foreframe.models.layers.residual import Attention, Linear, Residual, absolute
from foreframe.models.layers.shapes import depth_to_space, pad_to_multiple
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout, Tensor

PAST = 3  # Only this many of the newest context frames are read.
_DECAY = 0.9  # Decay of the sum of states. It bounds the flow, however long the forecast.
_COLOUR_PENALTY = 0.15  # On generated colour, to favour warping: generated colour tends to be noisy.
_SMOOTHNESS_PENALTY = 0.5  # On the flow's total variation, so that objects do not tear.


class Encoded(NamedTuple):
    """The encoded context. Each part is [B,1,...]."""

    last: Tensor  # The newest frame, at its own size.
    table: Tensor  # Its `warp_table`.
    mean: Tensor  # Its mean colour. 0 for a field, so that a crop is encoded as it is in the whole map.
    flow_table: Tensor  # The `warp_table` of its optical flow, in pixels a frame.
    fine: Tensor
    middle: Tensor
    coarse: Tensor
    vector: Tensor  # The newest frame's conditioning, if any.


class Latent(NamedTuple):
    """The state that advances from frame to frame. Each part is [B,1,H/CELL,W/CELL,...]."""

    now: Tensor
    total: Tensor  # The decaying sum of `now`.
    age: Tensor  # The decaying count of frames, so that `total / age` is a moving average.
    noise: Tensor
    history: Tensor  # Of the actions; see `ActionConditioning`.


class LatentFlow(CalibratedGenerator):
    """Inputs and outputs are scaled by statistics of the training data, which `calibrate` measures."""

    open_loop = True
    stays_stable = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        fine, middle, coarse = (multiple * options.g_filter_size for multiple in (4, 8, 12))
        pixels, noise = PATCH**2 * layout.channels, options.z_channels
        # The standard deviation of the frames, and of the difference between two consecutive ones.
        self.deviation = self.add_weight((), "ones", trainable=False, name="deviation")
        self.change = self.add_weight((), "ones", trainable=False, name="change")

        self.read = Linear(options, PAST * pixels + self.inputs - layout.channels, fine)
        self.read_flow = Linear(options, 6 * (PAST - 1) + 2, fine)
        self.encoders = [Residual(options, depth) for depth in (fine, middle, coarse)]
        self.downs = [Linear(options, 4 * fine, middle), Linear(options, 4 * middle, coarse)]
        self.attention = Attention(options, coarse, tile=self.noise_shape(layout.height, layout.width)[:2])

        self.embed = Linear(options, 2 * noise, 64, gain=1.5)
        self.modulate = Linear(options, 64, 2 * coarse, gain=0.2)
        self.read_noise = Linear(options, noise + layout.maps, coarse, gain=0.1)
        self.core = Residual(options, coarse, size=1)
        if layout.vectors:
            self.plan = ActionConditioning(options, layout, fine=fine, coarse=coarse)

        self.ups = [Linear(options, 2 * coarse, 4 * middle, gain=0.7), Linear(options, middle, 4 * fine, gain=0.7)]
        self.decoders = [Residual(options, middle), Residual(options, fine)]
        self.out_velocities = [Linear(options, depth, 3, gain=0) for depth in (coarse, middle, fine)]
        self.read_moved = Linear(options, pixels + PATCH**2 * layout.maps, fine)
        self.out_wash = Linear(options, fine, 1 + layout.channels, gain=0)  # The blend weight and a smooth colour.
        self.out_detail = Linear(options, fine, pixels, gain=0)

    def calibrate(self, clip: Clip) -> None:
        """Also measures the standard deviation of the frames and of their changes."""
        super().calibrate(clip)
        frames = self.known_frames(clip)
        deviation, change = (_deviation(values) for values in (frames, np.diff(frames, axis=1)))
        self.deviation.assign(max(deviation, 0.01))
        self.change.assign(max(change, 0.02 * deviation, 1e-3))

    def noise_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """[h,w,3Z]: each cell uses Z channels locally, and the first cell's other 2Z act on the whole frame."""
        return math.ceil(height / CELL), math.ceil(width / CELL), 3 * self.options.z_channels

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The context [B,T,H,W,inputs] -> the fields of an `Encoded`, and no state."""
        newest = np.maximum(np.arange(-PAST, 0) + inputs.shape[1], 0).astype("int32")
        unpadded = self.centred(ops.take(self.forward_filled(inputs), newest, axis=1))
        frames = _padded(unpadded)
        last, grey = frames[:, -1:], ops.mean(frames, axis=-1, keepdims=True) / self.deviation
        mean = ops.mean(last, axis=(2, 3), keepdims=True) if self.layout.bounded else ops.zeros_like(last[:, :, :1, :1])

        changes = (frames[:, 1:] - frames[:, :-1]) / (2 * self.change)
        parts = _each_frame(to_patches(ops.concatenate([(last - mean) / self.deviation, changes], axis=1), PATCH))
        if self.inputs > self.layout.channels:
            parts.append(pool(_padded(inputs[:, -1:, :, :, self.layout.channels :]), PATCH))
        flows = _each_frame(lucas_kanade(grey[:, :-1], grey[:, 1:]))
        measured = drift(grey[:, -2:-1], grey[:, -1:])
        fine = self.encoders[0](self.read(*parts) + self.read_flow(*flows, measured / 2))
        middle = self.encoders[1](self.downs[0](to_patches(fine, 2)))
        coarse = self.attention(self.encoders[2](self.downs[1](to_patches(middle, 2))))
        vector = self.newest_vector(inputs) if self.layout.vectors else mean
        table, flow_table = warp_table(last), warp_table(measured)
        return list(Encoded(unpadded[:, -1:], table, mean, flow_table, fine, middle, coarse, vector)), ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """A frame for each entry of the noise [B,T,...]: [B,T,H,W,C], and the `Latent` after the last."""
        context, conditioning = self._split_features(features)
        state, latents = self._advance(context, state, noise, conditioning)
        frames = self._render(context, latents, conditioning[-1:] if self.layout.maps else []).frames
        return (ops.clip(frames, 0, 1) if self.layout.bounded else frames), state

    def decode_at(self, features: list[Tensor], noise: Tensor, leads: Tensor) -> Sampled:
        """Advances through the whole horizon, which is cheap, and decodes only the frames at `leads`."""
        context, conditioning = self._split_features(features)
        latents = self._advance(context, None, noise, conditioning)[1]
        maps = [at_leads(conditioning[-1], leads)] if self.layout.maps else []
        return self._render(context, at_leads(latents, leads), maps)

    @staticmethod
    def _split_features(features: list[Tensor]) -> tuple[Encoded, list[Tensor]]:
        count = len(Encoded._fields)
        return Encoded(*features[:count]), features[count:]

    def _advance(
        self, context: Encoded, state: Latent | None, noise: Tensor, conditioning: list[Tensor]
    ) -> tuple[Latent, Tensor]:
        """The last state, and each frame's latents: `now`, its moving average, `age` and action features."""
        local, size = self.options.z_channels, context.last.shape[2:4]

        def step(before: Latent, given: list[Tensor]) -> tuple[Latent, Tensor]:
            fresh, *conditions = (part[:, None] for part in given)
            correlated = correlated_noise(before.noise, fresh, before.age)
            x = before.now + self.read_noise(correlated[..., :local], *(conditions[-1:] if self.layout.maps else []))
            shared, history, action_features = self.embed(correlated[:, :, :1, :1, local:]), before.history, []
            if self.layout.vectors:
                action = self.plan.advance(history, conditions[0], context.vector, context.fine, size)
                x, shared, history = x + action.local, shared + action.shared, action.history
                action_features = [spread(action.for_decoder, x)]
            now = rms_norm(self.core(x, self.modulate(ops.silu(shared))))
            after = Latent(now, _DECAY * before.total + now, _DECAY * before.age + 1, correlated, history)
            parts = [now, after.total / after.age, after.age, *action_features]
            return after, ops.squeeze(ops.concatenate(parts, axis=-1), 1)

        if state is None:
            zeros = ops.zeros_like(noise[:, :1])
            history = self.plan.start(context.vector, size) if self.layout.vectors else context.vector
            state = Latent(context.coarse, ops.zeros_like(context.coarse), zeros[..., :1], zeros, history)
        if self.layout.maps:
            conditioning = [*conditioning[:-1], pool(_padded(conditioning[-1]), CELL)]
        return backends.active().scan(step, state, [noise, *conditioning])

    def _render(self, context: Encoded, latents: Tensor, maps: list[Tensor]) -> Sampled:
        """Decodes latents [B,L,h,w,...] into frames [B,L,H,W,C] in the data's range, not yet clipped."""
        depth = context.coarse.shape[-1]
        now, average, rest = ops.split(latents, [depth, 2 * depth], axis=-1)
        age, action_features = ops.stop_gradient(rest[:, :, :1, :1, :1]), rest[:, :, :1, :1, 1:]
        middle = self.decoders[0](context.middle + depth_to_space(self.ups[0](now, average), 2))
        fine = context.fine + depth_to_space(self.ups[1](middle), 2)
        if self.layout.vectors:
            fine_offset, smooth_offset = self.plan.decode(action_features, fine.shape[2:4])
            fine = fine + fine_offset
        velocity = upsample(self.out_velocities[0](average), 2) + self.out_velocities[1](middle)
        velocity = upsample(velocity, 2) + self.out_velocities[2](ops.relu(fine))
        # The flow is a learned part plus the context's optical flow, extrapolated under a learned gain.
        learned, gain = ops.split(velocity, [2], axis=-1)
        flow = learned * (0.3 * age) + (0.5 + gain) * _extrapolated(context.flow_table, age)
        warped = warp(context.table, upsample(flow, PATCH))

        inputs = [ops.stop_gradient(warped - context.mean) / self.deviation, *map(_padded, maps)]
        fine = 0.5 * self.decoders[1](fine + self.read_moved(*(to_patches(part, PATCH) for part in inputs)))
        smooth, detail = upsample(self.out_wash(fine), PATCH), depth_to_space(self.out_detail(fine), PATCH)
        smooth = smooth + smooth_offset if self.layout.vectors else smooth
        frames, colour_change = _blend(warped, smooth, detail, context.mean, 4 * self.deviation)

        total_variation = sum(ops.mean(absolute(ops.diff(flow, axis=axis))) for axis in (2, 3)) / PATCH
        penalty = _COLOUR_PENALTY * colour_change + _SMOOTHNESS_PENALTY * self.change * total_variation
        frames = cut(frames, *context.last.shape[2:4])
        return self.uncentred(Sampled(frames, penalty))


def _deviation(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.std()) if known.size else 0.0


def _extrapolated(table: Tensor, frames: Tensor) -> Tensor:
    """Extrapolates a steady flow over `frames` [B,T,1,1,1] by the midpoint rule (semi-Lagrangian advection)."""
    first_guess = unwarped(table) * frames
    return ops.stop_gradient(frames * warp(table, first_guess / (2 * PATCH)))


def _padded(clips: Tensor) -> Tensor:
    return pad_to_multiple(clips, CELL)


def _each_frame(clips: Tensor) -> list[Tensor]:
    return ops.split(clips, clips.shape[1], axis=1)


@backends.fused
def _blend(warped: Tensor, smooth: Tensor, detail: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Blends the warped frames with generated colour. Returns them and the mean absolute change.

    Channel 0 of `smooth` is the logit of the blend weight, and the others are the colour, to which `detail` is added.
    """
    logit, colour = ops.split(smooth, [1], axis=-1)
    change = ops.sigmoid(2 * logit - 3) * (mean + scale * (colour + 0.3 * detail) - warped)
    return warped + change, ops.mean(absolute(change))
