"""Joins the encoder, the dynamics and the renderer, and drives them with noise and conditioning."""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.generators.base import Sampled, at_leads
from foreframe.models.generators.calibrated import CalibratedGenerator, correlated_noise
from foreframe.models.generators.tracks import CELL, FINE, NOISE_STRIDE, affine, camera, grain, supervision
from foreframe.models.generators.tracks.dynamics import Cells, Dynamics
from foreframe.models.generators.tracks.encoder import Encoded, Encoder
from foreframe.models.generators.tracks.renderer import Poses, Rendered, Renderer, shifts
from foreframe.models.layers import cut, spread
from foreframe.models.layers.action_conditioning import ActionConditioning
from foreframe.models.layers.resampling import pool, upsample
from foreframe.models.layers.residual import Linear
from foreframe.models.layers.shapes import pad_to_multiple
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor

_SHARED = 64  # Channels of what acts on the whole frame, as in `ActionConditioning`.
_INVENTED_PENALTY, _REPAINTED_PENALTY, _STRAIN_PENALTY = 0.15, 0.03, 0.1  # See `Rendered`.
_MASK_PENALTY = 0.03


class Context(NamedTuple):
    """What `encode` returns, in this order. Each part is [B,1,...]."""

    last: Tensor  # The newest frame, for its size.
    vector: Tensor  # Its conditioning, if any.
    mean: Tensor  # These two standardise the clip.
    deviation: Tensor
    encoded: Encoded


class Driver(NamedTuple):
    """The state of what drives the cells."""

    age: Tensor  # [B,1,1,1,1]: frames since the context.
    noise: Tensor
    history: Tensor  # Of the actions; see `ActionConditioning`.
    camera: camera.Moving


class Tracks(CalibratedGenerator):
    """It draws every frame from the real context, so nothing wears away, and its cells go on moving."""

    open_loop = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        fine, cell, noise = 4 * options.g_filter_size, 8 * options.g_filter_size, options.z_channels
        extra = self.inputs - layout.channels
        self.encoder = Encoder(
            options, channels=layout.channels, extra=extra, fine=fine, cell=cell, filmed=layout.bounded
        )
        self.read_noise = Linear(options, noise + layout.maps, cell, gain=0.1)
        self.embed = Linear(options, 2 * noise, _SHARED, gain=1.5)
        self.modulate = Linear(options, _SHARED, 2 * cell, gain=0.2)
        self.dynamics = Dynamics(options, cell=cell, actions=bool(layout.vectors))
        self.renderer = Renderer(options, channels=layout.channels, maps=layout.maps, fine=fine, cell=cell)
        if layout.vectors:
            self.plan = ActionConditioning(options, layout, fine=fine, coarse=cell)

    def noise_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """Z channels act locally, and the first position's next 2Z on the whole frame.

        The grain's come next, and last the camera's, which are also read at the first position alone.
        """
        channels = 3 * self.options.z_channels + grain.CHANNELS + camera.CHANNELS
        return math.ceil(height / NOISE_STRIDE), math.ceil(width / NOISE_STRIDE), channels

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The context [B,T,H,W,inputs] -> a flattened `Context`, and no state."""
        unpadded, channels = self.centred(self.forward_filled(inputs)), self.layout.channels
        frames = pad_to_multiple(unpadded, NOISE_STRIDE)
        mean, deviation = self._moments(unpadded)
        extra = [pad_to_multiple(inputs[:, -1:, :, :, channels:], NOISE_STRIDE)] if self.inputs > channels else []
        encoded = self.encoder.encode((frames - mean) / deviation, extra)
        vector = self.newest_vector(inputs) if self.layout.vectors else mean
        return [unpadded[:, -1:], vector, mean, deviation, *encoded], ()

    def _moments(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each picture clip has its own. Fields come standardised, and a crop must be read as in the whole map."""
        if not self.layout.bounded:
            return ops.zeros_like(frames[:, :1, :1, :1]), ops.ones_like(frames[:, :1, :1, :1, :1])
        mean = ops.mean(frames[:, -1:], axis=(2, 3), keepdims=True)
        # By the fourth moment, a small thing on a plain ground does not become huge.
        fourth = ops.mean(ops.square(ops.square(frames - mean)), axis=(1, 2, 3, 4), keepdims=True)
        return mean, 0.8 * ops.sqrt(ops.sqrt(fourth)) + 0.005

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """A frame for each entry of the noise [B,T,...]: [B,T,H,W,C], and the state after the last."""
        context, conditioning = _split(features)
        state, cells, shared = self._advance(context, state, noise, conditioning)
        drawn = self._render(context, cells, shared, conditioning[-1:] if self.layout.maps else [])
        frames = self._sampled(context, drawn).frames
        return (ops.clip(frames, 0, 1) if self.layout.bounded else frames), state

    def decode_at(self, features: list[Tensor], noise: Tensor, leads: Tensor) -> Sampled:
        """Advances through the whole horizon, and draws only the frames at `leads`."""
        context, conditioning = _split(features)
        _, cells, shared = self._advance(context, None, noise, conditioning)
        maps = [at_leads(conditioning[-1], leads)] if self.layout.maps else []
        drawn = self._render(context, at_leads(cells, leads), at_leads(shared, leads), maps)

        def tracking_loss(future: Tensor) -> Tensor:
            rows, depth = future.shape[0], context.encoded.hidden.shape[-1]
            future = pad_to_multiple(self.centred(future), NOISE_STRIDE)
            future = (future - context.mean[:rows]) / context.deviation[:rows]
            position, angle, scroll = ops.split(cells[..., depth:], [2, 3], axis=-1)
            moved = shifts(context.encoded, position, angle, scroll, _camera_field(shared))
            once = Encoded(*(part[:rows] for part in context.encoded))
            return supervision.loss(once, future, moved, drawn, leads[:rows])

        return self._sampled(context, drawn)._replace(tracking_loss=tracking_loss)

    def _advance(
        self, context: Context, state: tuple[Driver, Cells] | None, noise: Tensor, conditioning: list[Tensor]
    ) -> tuple[tuple[Driver, Cells], Tensor, Tensor]:
        """The last state; each frame's cells; and its grain, camera, age and any action features for the renderer."""
        driver, cells = state or (None, Dynamics.start(context.encoded))
        driver, inputs, shared = self._drive(context, driver, noise, conditioning)
        size = ops.convert_to_tensor(np.array(context.last.shape[2:4], "float32"))

        def step(before: Cells, given: list[Tensor]) -> tuple[Cells, Tensor]:
            after = self.dynamics.advance(context.encoded, before, size, *(part[:, None] for part in given))
            poses = [after.hidden, after.position + after.bend, after.angle, after.scroll]
            return after, ops.squeeze(ops.concatenate(poses, axis=-1), 1)

        cells, poses = backends.active().scan(step, cells, inputs)
        return (driver, cells), poses, shared

    def _drive(
        self, context: Context, driver: Driver | None, noise: Tensor, conditioning: list[Tensor]
    ) -> tuple[Driver, list[Tensor], Tensor]:
        """The last `Driver`, each frame's inputs of `Dynamics.advance`, and what the renderer gets beside the cells."""
        size, width, depth = context.last.shape[2:4], self.options.z_channels, context.encoded.hidden.shape[-1]

        def step(before: Driver, given: list[Tensor]) -> tuple[Driver, Tensor]:
            correlated = correlated_noise(before.noise, given[0][:, None], before.age)
            for_camera = (part[:, :, :1, :1, -camera.CHANNELS :] for part in (given[0][:, None], correlated))
            moving, field = camera.advance(context.encoded.course, before.camera, *for_camera)
            field = camera.limited(field, context.encoded.mask.shape[2:4])
            after, parts = Driver(before.age + 1, correlated, before.history, moving), [field, before.age + 1]
            if self.layout.vectors:
                action = self.plan.advance(
                    before.history, given[1][:, None], context.vector, context.encoded.fine, size
                )
                after, hand = after._replace(history=action.history), action.history[..., -2:]
                hand = ops.concatenate([hand, hand - before.history[..., -2:]], axis=-1)
                parts = [action.local, action.shared, hand, *parts, action.for_decoder]
            parts = [correlated[..., : -camera.CHANNELS], *(spread(part, correlated) for part in parts)]
            return after, ops.squeeze(ops.concatenate(parts, axis=-1), 1)

        if driver is None:
            history = self.plan.start(context.vector, size) if self.layout.vectors else context.vector
            age = ops.zeros_like(noise[:, :1, :1, :1, :1])
            driver = Driver(age, ops.zeros_like(noise[:, :1]), history, camera.start(context.encoded.course))
        driver, frames = backends.active().scan(
            step, driver, [noise, *(conditioning[:1] if self.layout.vectors else [])]
        )
        local, whole, for_grain, rest = ops.split(frames, [width, 3 * width, 3 * width + grain.CHANNELS], axis=-1)
        maps = [pool(pad_to_multiple(conditioning[-1], NOISE_STRIDE), CELL)] if self.layout.maps else []
        drive, shared = self.read_noise(upsample(local, 2), *maps), self.embed(whole[:, :, :1, :1])
        if not self.layout.vectors:
            return driver, [drive, self.modulate(ops.silu(shared))], ops.concatenate([for_grain, rest], axis=-1)
        from_actions, hand, for_renderer = ops.split(rest[:, :, :1, :1, depth:], [_SHARED, _SHARED + 4], axis=-1)
        drive = drive + upsample(rest[..., :depth], 2)
        for_renderer = ops.concatenate([for_grain, spread(for_renderer, for_grain)], axis=-1)
        return driver, [drive, self.modulate(ops.silu(shared + from_actions)), hand], for_renderer

    def _render(self, context: Context, cells: Tensor, shared: Tensor, maps: list[Tensor]) -> Rendered:
        depth = context.encoded.hidden.shape[-1]
        hidden, position, angle, scroll = ops.split(cells, [depth, depth + 2, depth + 3], axis=-1)
        noise, field = ops.stop_gradient(shared[..., : grain.CHANNELS]), _camera_field(shared)
        shared = shared[:, :, :1, :1, grain.CHANNELS + affine.SIZE :]
        poses = Poses(hidden, position, angle, scroll, field, age=ops.stop_gradient(shared[..., :1]), grain=noise)
        fine_size = tuple(side * CELL // FINE for side in cells.shape[2:4])
        actions = self.plan.decode(shared[..., 1:], fine_size) if self.layout.vectors else None
        maps = [pad_to_multiple(part, NOISE_STRIDE) for part in maps]
        return self.renderer.render(context.encoded, poses, maps, actions)

    def _sampled(self, context: Context, drawn: Rendered) -> Sampled:
        """Frames [B,L,H,W,C] in the data's range, not yet clipped."""
        frames = cut(drawn.frames * context.deviation + context.mean, *context.last.shape[2:4])
        penalty = (
            _INVENTED_PENALTY * drawn.invented + _REPAINTED_PENALTY * drawn.repainted + _STRAIN_PENALTY * drawn.strain
        )
        penalty += _MASK_PENALTY * ops.reshape(context.encoded.mask_cost, (-1,))
        return self.uncentred(Sampled(frames, ops.mean(ops.reshape(context.deviation, (-1,)) * penalty)))


def _camera_field(shared: Tensor) -> Tensor:
    return shared[:, :, :1, :1, grain.CHANNELS : grain.CHANNELS + affine.SIZE]


def _split(features: list[Tensor]) -> tuple[Context, list[Tensor]]:
    """The context, and the conditioning that follows it."""
    last, vector, mean, deviation, *rest = features
    count = len(Encoded._fields)
    return Context(last, vector, mean, deviation, Encoded(*rest[:count])), rest[count:]
