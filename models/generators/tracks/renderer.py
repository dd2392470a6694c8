"""Draws frames from the positions of the cells.

Splatting pixels forward would tear what stretches. So only the motion is splatted, as the transform that leads back to
the last context frame. The foreground and its mask are then read from there, and laid over the background, which
moves smoothly. The camera's motion comes on top of both.
Images are planes [B,L,C,H,W] here, since a gradient that sums over a short last axis is slow on a CPU.
"""

import math
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import CELL, FINE, affine
from foreframe.models.generators.tracks.encoder import KEY, Encoded
from foreframe.models.generators.tracks.grain import Grain
from foreframe.models.layers import points, spread, to_patches
from foreframe.models.layers.resampling import blur, box_blur, pool, upsample, upsample_planes, warp
from foreframe.models.layers.residual import Linear, Residual, absolute
from foreframe.models.layers.shapes import depth_to_space, from_planes, to_planes
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor
from foreframe.utils.masked import replicate_pad

_CARRIED = 8  # Channels of the features that travel with the foreground.
_SCROLL_BLUR = 1.5  # In cells.
_FREQUENCIES = (np.pi * np.arange(1, 13) / 12).astype("float32")  # Of the time since a context frame, in radians.


class Poses(NamedTuple):
    """The cells at L lead times. Each part is [B,L,H/CELL,W/CELL,...]."""

    hidden: Tensor
    position: Tensor
    angle: Tensor
    scroll: Tensor
    camera: Tensor  # [B,L,1,1,6]: the `affine` field that then moves both layers.
    age: Tensor  # [B,L,1,1,1]: frames since the context.
    grain: Tensor  # The noise for `Grain`, which has its own stride.


class Rendered(NamedTuple):
    """Standardised frames [B,L,H,W,C], how their holes were filled, and three means [B] that training keeps small."""

    frames: Tensor
    hole: Tensor  # [B,L,1,H,W]: where the foreground has left,
    paint: Tensor  # [B,L,C,H,W]: and what is drawn there.
    invented: Tensor  # Colour that comes from no context frame.
    repainted: Tensor  # The change to the moved frame, from any source.
    strain: Tensor  # The foreground's departure from rigid motion.


class Renderer(keras.layers.Layer):
    """Where the moved frame has holes or is wrong, it paints with a mixture of the context frames and new colour."""

    def __init__(self, options: ModelOptions, *, channels: int, maps: int, fine: int, cell: int) -> None:
        super().__init__(autocast=False)
        self.up = Linear(options, cell + 3, 4 * fine, gain=0.7)
        self.out_points, self.carried = Linear(options, fine, 4, gain=0), Linear(options, fine, _CARRIED)
        self.read_moved = Linear(options, FINE**2 * (channels + 1 + maps) + _CARRIED + 1, fine)
        self.block = Residual(options, fine, size=1)
        self.out_colour = Linear(options, fine, 1 + channels, gain=0)  # The blend weight and a smooth colour.
        self.out_detail = Linear(options, fine, FINE**2 * channels, gain=0)
        self.out_query = Linear(options, fine, KEY + 2 * len(_FREQUENCIES), gain=0)
        self.grain = Grain(options, fine=fine)

    def render(
        self, context: Encoded, poses: Poses, maps: list[Tensor], actions: tuple[Tensor, Tensor] | None
    ) -> Rendered:
        """`maps` is each frame's conditioning, if any, and `actions` the result of `ActionConditioning.decode`."""
        travelled = ops.stop_gradient(poses.position) - points.centres(poses.position, CELL)
        cells = self.up(poses.hidden, ops.tanh(travelled / CELL), spread(ops.tanh(poses.age / 6), poses.hidden))
        fine = context.fine + depth_to_space(cells, 2)
        flow, cover, carried, strain = self._motion(context, poses, ops.relu(fine))
        moved, background, hole = _composite(context, flow, cover, poses.scroll, poses.camera)

        seen = [to_patches(from_planes(ops.stop_gradient(part)), FINE) for part in (moved, hole)]
        fine = fine + self.read_moved(*seen, carried, *(to_patches(part, FINE) for part in maps))
        fine = 0.5 * self.block(fine + actions[0] if actions else fine)
        smooth = _enlarged(self.out_colour(fine))
        logit, colour = ops.split(smooth + to_planes(actions[1]) if actions else smooth, [1], axis=2)
        colour = 2 * (colour + 0.3 * to_planes(depth_to_space(self.out_detail(fine), FINE)))
        weight = hole + (1 - hole) * ops.sigmoid(2 * logit - 3)
        paint = _recalled(context, background, self.out_query(fine), poses.age) + colour
        change = weight * (paint - moved)
        invented, repainted = _clip_means(absolute(weight * colour)), _clip_means(absolute(change))
        frames = from_planes(moved + change + self.grain.draw(fine, poses.grain))
        return Rendered(frames, hole, paint, invented, repainted, strain)

    def _motion(self, context: Encoded, poses: Poses, fine: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At each fine position: the backward flow, the foreground's cover and its features. And the strain."""
        home, mass = points.centres(fine, FINE), pool(context.mask, FINE)
        shift, turn = ops.split(_transforms(poses.position, poses.angle, context.shares), 2, axis=-1)
        offset, gain, depth = ops.split(self.out_points(fine), [2, 3], axis=-1)
        target = shift + points.rotate(turn, home) + ops.tanh(poses.age / 5) * (offset + 2 * gain * context.wobble)
        strain, target = _strain(target, turn, mass), _filmed(target, poses.camera, FINE)
        back = turn * np.array([1, -1], "float32") / (ops.sum(ops.square(turn), axis=-1, keepdims=True) + 1e-4)
        # Where parts meet, the nearer one's motion wins.
        weight = (mass + 0.02) * ops.exp(3 * ops.tanh(depth))
        parts = [home - points.rotate(back, target), back, self.carried(fine)]
        values = [weight, mass + ops.zeros_like(weight), *(weight * part for part in parts)]
        sums, carried = ops.split(points.splat(ops.concatenate(values, axis=-1), target / FINE - 0.5), [6], axis=-1)

        total, arrived = ops.split(ops.stop_gradient(sums[..., :2]), 2, axis=-1)
        carried = ops.concatenate([carried / (total + 0.3), ops.tanh(arrived)], axis=-1)
        # Blurring fills the cracks between splats, and extends a body's motion a little past its outline.
        near = box_blur(sums)
        total, arrived, shift, back = ops.split(sums + 0.3 * near + 0.02 * box_blur(near), [1, 2, 4], axis=-1)
        flow = (shift + points.rotate(back, home) - total * home) / (total + 1e-5)
        return flow, ops.tanh(ops.square(6 * arrived)), carried, strain


def shifts(context: Encoded, position: Tensor, angle: Tensor, scroll: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
    """How far these poses move the foreground at each fine position, and the background at each cell."""
    shift, turn = ops.split(_transforms(position, angle, context.shares), 2, axis=-1)
    home, cells = points.centres(shift, FINE), points.centres(scroll, CELL)
    front, behind = shift + points.rotate(turn, home), blur(scroll, _SCROLL_BLUR) + cells
    return _filmed(front, camera, FINE) - home, _filmed(behind, camera, CELL) - cells


def _filmed(places: Tensor, camera: Tensor, stride: int) -> Tensor:
    """Where the camera's motion takes the places [B,L,H/stride,W/stride,2]."""
    return places + affine.at(camera, places, [stride * side for side in places.shape[2:4]])


@fused
def _transforms(position: Tensor, angle: Tensor, shares: Tensor) -> Tensor:
    """The shift and rotation of each fine position [B,L,H/FINE,W/FINE,4], mixed from its nine nearest cells."""
    height, width = position.shape[2:4]
    turn = points.rotation(angle)
    own = ops.concatenate([position - points.rotate(turn, points.centres(position, CELL)), turn], axis=-1)
    padded = replicate_pad(own, rows=(1, 1), columns=(1, 1))
    nearest = [padded[:, :, down : down + height, right : right + width] for down in range(3) for right in range(3)]
    mixed: Tensor = sum(shares[..., number, None] * cell[..., None, :] for number, cell in enumerate(nearest))
    return depth_to_space(ops.reshape(mixed, (-1, *mixed.shape[1:4], 16)), 2)


def _strain(target: Tensor, turn: Tensor, mass: Tensor) -> Tensor:
    """How far the steps between neighbouring foreground points differ from the rotated steps that they were."""
    turn, mass, total = ops.stop_gradient(turn), ops.stop_gradient(mass), 0.0
    for axis, step in zip((2, 3), FINE * np.eye(2, dtype="float32"), strict=True):
        first, second = ((slice(None),) * axis + (part,) for part in (slice(None, -1), slice(1, None)))
        error = target[second] - target[first] - points.rotate((turn[first] + turn[second]) / 2, step)
        length = ops.sqrt(ops.sum(ops.square(error), axis=-1, keepdims=True) + 1e-4)
        total += _clip_means(ops.minimum(mass[first], mass[second]) * length) / FINE
    return total


def _clip_means(clips: Tensor) -> Tensor:
    return ops.mean(ops.reshape(clips, (-1, math.prod(clips.shape[1:]))), axis=1)


def _composite(
    context: Encoded, flow: Tensor, cover: Tensor, scroll: Tensor, camera: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The moved foreground over the moved background, that background, and its holes, which are roughly filled."""

    def layer(flow: Tensor) -> tuple[Tensor, Tensor]:
        mask = points.sample(context.mask_table, flow + (points.centres(flow, 1) - 0.5))
        return to_planes(warp(context.table, flow)), to_planes(mask)

    size, home = context.mask.shape[2:4], points.centres(flow, FINE)
    back = affine.at(affine.inverse(camera, size), home, size) - upsample(blur(scroll, _SCROLL_BLUR), CELL // FINE)
    (front, alpha), (behind, hole) = layer(upsample(flow, FINE)), layer(upsample(back, FINE))
    hidden = points.sample(context.ground, (back + home) / FINE - 0.5)
    background, alpha = behind + hole * (ops.stop_gradient(_enlarged(hidden)) - behind), alpha * _enlarged(cover)
    return background + alpha * (front - background), background, (1 - alpha) * hole


def _recalled(context: Encoded, background: Tensor, query: Tensor, age: Tensor) -> Tensor:
    """Attention at each position over the context frames, by their content and age, and over the background."""
    leads, height, width = query.shape[1:4]
    count = context.keys.shape[-2]
    by_content, by_time, inpainted = ops.split(query, [KEY - 1, query.shape[-1] - 1], axis=-1)
    phases = (age[:, :, 0] + np.arange(count, dtype="float32")[::-1]) * _FREQUENCIES[:, None]
    waves = ops.concatenate([ops.cos(phases), ops.sin(phases)], axis=2)
    logits = ops.matmul(ops.reshape(by_time, (-1, leads, height * width, waves.shape[2])), waves)
    logits = ops.reshape(logits, (-1, leads, height, width, count)) + context.keys[..., 0] - float(np.log(count))
    logits += sum(by_content[..., part, None] * context.keys[..., part + 1] for part in range(KEY - 1))
    weights = ops.split(_enlarged(ops.softmax(ops.concatenate([logits, inpainted], axis=-1))), count + 1, axis=2)
    frames = [*ops.unstack(ops.stop_gradient(context.frames), axis=2), ops.stop_gradient(background)]
    return sum(weight * frame for weight, frame in zip(weights, frames, strict=True))


def _enlarged(fine: Tensor) -> Tensor:
    """[B,L,H/FINE,W/FINE,D] -> planes [B,L,D,H,W]."""
    return upsample_planes(to_planes(fine), FINE)
