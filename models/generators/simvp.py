"""A generator without recurrence, after SimVP (Gao et al., 2022) and TAU (Tan et al., 2023).

Frames are encoded one by one and stacked on channels; gated convolutions turn that stack into one for the
whole horizon. Past its horizon it starts again from its own newest frames.
"""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.models.generators.base import Generator
from foreframe.models.layers import Conv, from_patches, spread, to_patches
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor

PATCH = 4
_BLOCKS = 4


class Plan(NamedTuple):
    coming: Tensor  # [B,horizon,h,w,depth], with the next frame first
    last: Tensor  # [B,1,H,W,C], the frame from which it was made
    seen: Tensor  # [B,1,h,w,depth], that frame encoded


class Progress(NamedTuple):
    plan: Plan
    recent: Tensor  # [B,context,H,W,C]
    driven: Tensor  # [B,1,...], the conditioning summed since the plan was made
    done: Tensor  # Frames so far.


class Gate(keras.layers.Layer):
    """A residual block with attention over places, from a convolution, and over channels, from their means."""

    def __init__(self, options: ModelOptions, depth: int) -> None:
        super().__init__(autocast=False)
        self.value = Conv(options, depth, depth, size=3, activation="leaky_relu", norm=True)
        self.places = Conv(options, depth, depth, activation="sigmoid")
        self.channels = Conv(options, depth, depth, activation="sigmoid")
        self.out = Conv(options, depth, depth)

    def call(self, x: Tensor) -> Tensor:
        value = self.value(x)
        return x + self.out(value * self.places(value) * self.channels(ops.mean(value, axis=(2, 3), keepdims=True)))


class SimVP(Generator):
    open_loop = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        depth, wide, pixels = 2 * options.g_filter_size, 8 * options.g_filter_size, PATCH**2 * layout.channels
        hidden: dict[str, Any] = {"activation": "leaky_relu", "norm": True}
        self.embed = Conv(options, pixels, depth, activation="leaky_relu")
        self.join = Conv(options, layout.context * depth + 2, wide, **hidden)
        self.down = Conv(options, wide, 2 * wide, size=3, stride=2, **hidden)
        self.gates = [Gate(options, 2 * wide) for _ in range(_BLOCKS)]
        self.up = Conv(options, 2 * wide, 4 * wide, activation="leaky_relu")
        self.mix = Conv(options, 2 * wide, wide, size=3, **hidden)
        self.divide = Conv(options, wide, layout.horizon * depth)
        given = options.z_channels + 2 * (layout.vectors + layout.maps * PATCH**2)
        self.draw = Conv(options, 2 * depth + given, 2 * depth, size=3, activation="leaky_relu")
        self.out = Conv(options, 2 * depth, 2 * pixels)

    def noise_shape(self, height: int, width: int) -> tuple[int, ...]:
        return math.ceil(height / PATCH), math.ceil(width / PATCH), self.options.z_channels

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        frames = self.bridged(inputs)
        coming, last, seen = self._plan(frames)
        return [_fold(frames), _fold(coming), last, seen], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        frames, coming, last, seen, *known = features
        if self.layout.maps:
            known[-1] = to_patches(known[-1], PATCH)
        like = ops.zeros_like(noise[..., :1])
        drive = ops.concatenate([noise, *(spread(part, like) for part in known)], axis=-1)
        ready = 0 if state else min(noise.shape[1], self.layout.horizon)
        drawn: list[Tensor] = []
        if ready:
            plan = Plan(_unfold(coming, self.layout.horizon), last, seen)
            driven = ops.zeros_like(drive[:, :1, :, :, self.options.z_channels :])
            state = Progress(plan, _unfold(frames, self.layout.context), driven, ops.zeros((), "int32"))
            state = self._draw(state, drive[:, :ready], drawn)
        for lead in range(ready, noise.shape[1]):
            state = self._draw(self._renewed(state), drive[:, lead : lead + 1], drawn)
        return ops.concatenate(drawn, axis=1), state

    def _plan(self, frames: Tensor) -> Plan:
        encoded = self.embed(to_patches(frames, PATCH))
        rows, columns = encoded.shape[2:4]
        stacked = _fold(encoded)
        grid = np.stack(np.meshgrid(np.linspace(-2, 2, rows), np.linspace(-2, 2, columns), indexing="ij"), axis=-1)
        fine = self.join(stacked, ops.zeros_like(frames[:, :1, :1, :1, :1]) + grid.astype("float32"))
        x = self.down(fine)
        for gate in self.gates:
            x = gate(x)
        coming = self.divide(self.mix(fine, from_patches(self.up(x), 2, rows, columns)))
        return Plan(_unfold(coming, self.layout.horizon), frames[:, -1:], ops.unstack(encoded[:, :, None], axis=1)[-1])

    def _renewed(self, state: Progress) -> Progress:
        def again() -> Progress:
            return Progress(self._plan(state.recent), state.recent, ops.zeros_like(state.driven), state.done)

        return ops.cond(ops.equal(state.done % self.layout.horizon, 0), again, lambda: state)

    def _draw(self, state: Progress, drive: Tensor, drawn: list[Tensor]) -> Progress:
        """Appends the plan's next frames, one for each entry of `drive`, to `drawn`."""
        plan, count = state.plan, drive.shape[1]
        coming = plan.coming if count == plan.coming.shape[1] else plan.coming[:, :count]
        driven = state.driven + ops.cumsum(drive[..., self.options.z_channels :], axis=1)
        pixels = self.out(self.draw(coming, spread(plan.seen, coming), drive, driven))
        paint, renew = (from_patches(half, PATCH, *plan.last.shape[2:4]) for half in ops.split(pixels, 2, axis=-1))
        drawn.append(plan.last + ops.sigmoid(ops.cast(renew, "float32")) * (self.to_values(paint) - plan.last))
        recent = ops.concatenate([state.recent, drawn[-1]], axis=1)[:, count:]
        return Progress(
            plan._replace(coming=ops.roll(plan.coming, -count, 1)), recent, driven[:, -1:], state.done + count
        )


def _fold(clips: Tensor) -> Tensor:
    """Time onto channels: [B,T,H,W,C] -> [B,1,H,W,TC]."""
    times, height, width, channels = clips.shape[1:]
    rows = ops.transpose(ops.reshape(clips, (-1, times, height * width, channels)), (0, 2, 1, 3))
    return ops.reshape(rows, (-1, 1, height, width, times * channels))


def _unfold(stack: Tensor, times: int) -> Tensor:
    height, width, depth = stack.shape[2:]
    rows = ops.transpose(ops.reshape(stack, (-1, height * width, times, depth // times)), (0, 2, 1, 3))
    return ops.reshape(rows, (-1, times, height, width, depth // times))
