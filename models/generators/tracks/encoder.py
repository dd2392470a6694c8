"""Reads a context of any length into what `dynamics` moves and `renderer` draws."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.models.generators.tracks import CELL, FINE, affine, camera
from foreframe.models.generators.tracks.groups import group_mean, group_weights
from foreframe.models.generators.tracks.stabilising import camera_motion, stabilised
from foreframe.models.generators.tracks.trajectories import (
    HABITS,
    STEPS,
    backward_flows,
    borne_out,
    compressed,
    habits,
    past_velocities,
)
from foreframe.models.layers import points, spread, to_patches
from foreframe.models.layers.matching import MATCHES, matches
from foreframe.models.layers.normalisation import rms_norm
from foreframe.models.layers.resampling import blur, box_blur, pool, upsample, warp_table
from foreframe.models.layers.residual import Attention, Linear, Residual, absolute
from foreframe.models.layers.shapes import depth_to_space, to_planes
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor

SCENE, KEY = 8, 5  # Channels of the features that a cell reads where it is, and of a context frame's keys.
_LAGS = (0, 1, 2, 4, 8)  # The context is summarised by a mean around each. The last takes in all older frames.
_EMBEDDING = 16
_RECENT = 3  # The newest velocities, of which the first predicted one is a learned mixture.
_MOTION = 2 * (STEPS + _RECENT - 1)  # See `_motion_features`.
_SHORTEST = 8  # A context of fewer frames is read as if its first one had stood still until then.


class Encoded(NamedTuple):
    """The encoded context of T frames. Each part is [B,1,...]."""

    frames: Tensor  # [T,C,H,W], stabilised.
    keys: Tensor  # [T,KEY] at each fine position, by which the renderer picks among the frames.
    table: Tensor  # The last frame's `warp_table`.
    mask: Tensor  # Its foreground, from 0 to 1.
    mask_cost: Tensor  # [1,1,1]; see `_mask_cost`.
    mask_table: Tensor  # The mask's `corner_table`.
    ground: Tensor  # A `corner_table` of a fine guess at what the foreground hides.
    fine: Tensor
    wobble: Tensor  # The measured flow at each fine position, less that of its cell.
    scene: Tensor  # A `corner_table` of fine features.
    shares: Tensor  # [4,9] at each cell: how much each of its fine positions follows each of the nine nearest cells.
    groups: Tensor  # See `group_weights`.
    centre: Tensor  # Of each cell's group.
    hidden: Tensor  # Each cell's first state,
    velocity: Tensor  # and its first velocity: down and right in pixels a frame, and spin in radians a frame.
    pan: Tensor  # The background's first velocity.
    pace: Tensor  # The recent speeds of the foreground and of the background. What is fast is also less certain.
    camera_pace: Tensor  # The camera's.
    vigour: Tensor  # For each of the two layers, a learned factor on all that changes its speed.
    course: Tensor  # The camera's; see `camera.Course`. All other motion is relative to it.


class Encoder(keras.layers.Layer):
    """Its weights fit any number and size of frames."""

    def __init__(self, options: ModelOptions, *, channels: int, extra: int, fine: int, cell: int, filmed: bool) -> None:
        """`extra` counts the further inputs of the last frame. `fine` and `cell` are the widths at those strides.

        Only what is `filmed` has a camera. A map has none, and a crop of it must be read as in the whole.
        """
        super().__init__(autocast=False)
        self.filmed = filmed
        pixels = FINE**2 * channels
        self.read_frame = Linear(options, 2 * pixels, fine)
        self.read_last = Linear(options, pixels + MATCHES + _MOTION + 3 * fine + extra, fine)
        self.down_frame, self.down = (
            Linear(options, 4 * fine, cell),
            Linear(options, 4 * fine + len(_LAGS) * cell + 2 * _MOTION, cell),
        )
        self.read_habits = Linear(options, 2 * HABITS + camera.FEATURES, cell, gain=0)
        self.fine_blocks = [Residual(options, fine, size=1), Residual(options, fine)]
        self.cell_blocks: list[keras.layers.Layer] = [Residual(options, cell)]
        for _ in range(max(2, options.g_filter_size // 6)):
            self.cell_blocks += [Attention(options, cell, tile=(8, 8)), Residual(options, cell, size=1)]
        self.up = Linear(options, cell, 4 * fine, gain=0.7)
        self.out_mask_filter = Linear(options, fine, channels + 3, gain=0.1)
        self.out_mask = Linear(options, fine, FINE**2, gain=0.1)
        self.out_shares, self.out_velocity = (
            Linear(options, fine, 9, gain=0.1),
            Linear(options, cell, _RECENT + 4, gain=0),
        )
        self.out_trust, self.out_pan = Linear(options, fine, 2, gain=0), Linear(options, cell, _RECENT + 2, gain=0)
        self.scene, self.keys = Linear(options, fine, SCENE), Linear(options, fine, KEY, gain=0.3)
        self.hidden, self.embedding = Linear(options, cell, cell), Linear(options, cell, _EMBEDDING + 1, gain=0.3)
        self.out_vigour, self.camera = Linear(options, cell, 2, gain=0), camera.Camera(options, cell=cell)

    def encode(self, frames: Tensor, extra: list[Tensor]) -> Encoded:
        """Standardised frames [B,T,H,W,C], and any further inputs of the last one."""
        frames, past, camera_past = self._measure_motion(frames)
        last, before = frames[:, -1:], ops.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
        grey, steps, since = ops.mean(frames, axis=-1, keepdims=True), frames - before, frames - last
        each = ops.leaky_relu(self.read_frame(to_patches(0.7 * since, FINE), to_patches(compressed(steps), FINE)), 0.2)
        newest_pair = grey[:, -2:][:, :1], grey[:, -1:]
        motion = [matches(*newest_pair), _motion_features(past)]
        moving = 3 * ops.mean(ops.abs(steps[:, -1:]), axis=-1, keepdims=True)
        changing = pool(moving, FINE) + 0.02

        lags, evenly = _lag_weights(frames.shape[1])
        recent = _over_time(each, np.vstack([lags[:2], evenly]))
        fine = self.read_last(to_patches(last, FINE), *motion, *recent, *(pool(part, FINE) for part in extra))
        fine = self.fine_blocks[0](fine)
        history = _over_time(ops.leaky_relu(self.down_frame(to_patches(each, 2)), 0.2), lags)
        by_cell = _cell_means(past, changing), _smooth_means(past, ops.ones_like(changing))
        cells = self.down(to_patches(fine, 2), *history, *map(_motion_features, by_cell))
        own_habits = (habits(ops.reshape(part, (-1, *part.shape[1:4], STEPS, 2))) for part in by_cell)
        cells = cells + self.read_habits(*own_habits, spread(camera.features(camera_past), cells))
        for block in self.cell_blocks:
            cells = block(cells)
        fine = self.fine_blocks[1](fine + depth_to_space(self.up(cells), 2))
        fine_norm, cells_norm = rms_norm(fine), rms_norm(cells)

        moved = 3 * ops.mean(_over_time(ops.abs(since), evenly)[0], axis=-1, keepdims=True)
        logit = self._mask(fine_norm, [last, ops.log1p(3 * moving), ops.log1p(3 * moved)])
        mask = ops.sigmoid(logit)
        # Cells whose foreground is moving lead their groups from the start of training.
        embedding, bias = ops.split(self.embedding(cells_norm), [_EMBEDDING], axis=-1)
        groups = group_weights(embedding, 2 * bias + ops.log(pool(moving * mask, CELL) + 0.02))
        centre = group_mean(groups, points.centres(cells, CELL) + ops.zeros_like(bias))
        trust, trust_behind = ops.split(ops.exp(4 * ops.tanh(self.out_trust(fine_norm) / 2)), 2, axis=-1)
        behind = trust_behind * (ops.stop_gradient(pool(ops.square(1 - mask), FINE)) + 0.01)
        newest = past[..., : 2 * _RECENT]
        flows, pans = _cell_means(newest, trust * changing), _smooth_means(newest, behind)
        pans = pans * borne_out(*newest_pair, pans[..., :2], 1 - mask)
        vigour = ops.exp(2.5 * ops.tanh(self.out_vigour(cells_norm) / 2))
        return Encoded(
            frames=to_planes(frames)[:, None],
            keys=ops.transpose(self.keys(each + fine_norm), (0, 2, 3, 1, 4))[:, None],
            table=warp_table(last),
            mask=mask,
            mask_cost=_mask_cost(logit, moved, last),
            mask_table=points.corner_table(mask),
            ground=points.corner_table(_inpainted(last, mask)),
            fine=fine,
            wobble=ops.stop_gradient(past[..., :2] - upsample(flows[..., :2], 2)),
            scene=points.corner_table(self.scene(fine_norm)),
            shares=self._shares(fine_norm),
            groups=groups,
            centre=centre,
            hidden=self.hidden(cells_norm),
            velocity=self._velocity(cells_norm, flows, groups, centre, vigour[..., :1]),
            pan=self._pan(cells_norm, pans, vigour[..., 1:]),
            pace=ops.stop_gradient(ops.concatenate([_speed(flows), _speed(pans)], axis=-1)),
            camera_pace=camera.speed(camera_past),
            vigour=vigour,
            course=self.camera.course(camera_past, cells_norm),
        )

    def _measure_motion(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The stabilised frames, and the two results of `past_velocities`."""
        grey = ops.mean(frames, axis=-1, keepdims=True)
        moves = frames.shape[1] > 1
        flows = backward_flows(grey) if moves else ops.tile(ops.zeros_like(pool(grey, FINE)), (1, 1, 1, 1, 2))
        if not (moves and self.filmed):
            fixed = ops.tile(ops.zeros_like(flows[:, :, :1, :1, :1]), (1, 1, 1, 1, affine.SIZE))
            return frames, *past_velocities(flows, fixed)
        fields = camera_motion(flows, grey)
        return stabilised(frames, fields), *past_velocities(flows, fields)

    def _mask(self, fine: Tensor, guides: list[Tensor]) -> Tensor:
        """Its logit. As in a guided filter that is locally linear in the pixels, so its edges are the picture's.

        It begins as what has moved, which the last guide measures.
        """
        guide = ops.concatenate([*guides, ops.ones_like(guides[-1])], axis=-1)
        guided = ops.sum(upsample(self.out_mask_filter(fine), FINE) * guide, axis=-1, keepdims=True)
        return 2 * (guided + depth_to_space(self.out_mask(fine), FINE) + guides[-1]) - 1.5

    def _shares(self, fine: Tensor) -> Tensor:
        positions, cells = FINE * (np.indices((2, 2)) - 0.5), CELL * (np.indices((3, 3)) - 1)
        squared_distances = np.square(positions.reshape(2, 4, 1) - cells.reshape(2, 1, 9)).sum(axis=0)
        logits = to_patches(self.out_shares(fine), 2)
        shares = ops.softmax(2 * ops.reshape(logits, (-1, 4, 9)) - (squared_distances / 36).astype("float32"))
        return ops.reshape(shares, (-1, *logits.shape[1:4], 4, 9))

    def _velocity(self, cells: Tensor, flows: Tensor, groups: Tensor, centre: Tensor, vigour: Tensor) -> Tensor:
        """The measured flow and the spin that fits it best in each group, each with a learned gain and offset."""
        gains, offset, spin_gain, spin_offset = ops.split(
            self.out_velocity(cells), [_RECENT, _RECENT + 2, _RECENT + 3], axis=-1
        )
        velocity = flows[..., :2] + _mixed(flows, gains) + 0.5 * vigour * offset
        arm = points.centres(cells, CELL) - centre
        momentum = group_mean(groups, points.cross(arm, velocity - group_mean(groups, velocity)))
        inertia = group_mean(groups, ops.sum(ops.square(arm), axis=-1, keepdims=True)) + CELL
        spin = ops.stop_gradient(momentum / inertia) * (1 + spin_gain) + 0.05 * vigour * spin_offset
        return ops.concatenate([velocity, spin], axis=-1)

    def _pan(self, cells: Tensor, flows: Tensor, vigour: Tensor) -> Tensor:
        """A gate can shut it, since most backgrounds stand still once the camera is taken out."""
        gate, gains, offset = ops.split(self.out_pan(cells), [1, _RECENT], axis=-1)
        trend = _mixed(flows, ops.concatenate([ops.zeros_like(gate), gains], axis=-1))
        return 2 * ops.sigmoid(2 * gate - 1) * (flows[..., :2] + trend + 0.1 * vigour * offset)


def _cell_means(fine: Tensor, weights: Tensor) -> Tensor:
    return pool(fine * weights, 2) / pool(weights, 2)


def _smooth_means(fine: Tensor, weights: Tensor) -> Tensor:
    return blur(pool(fine * weights, 2), 2.0) / blur(pool(weights, 2), 2.0)


def _accelerations(velocities: Tensor) -> Tensor:
    """Between the `_RECENT` newest."""
    return velocities[..., : 2 * _RECENT - 2] - velocities[..., 2 : 2 * _RECENT]


def _motion_features(velocities: Tensor) -> Tensor:
    """[...,2*STEPS] -> [...,_MOTION]."""
    return compressed(ops.concatenate([velocities / 10, _accelerations(velocities) / 4], axis=-1))


def _mixed(velocities: Tensor, gains: Tensor) -> Tensor:
    """The sum of the newest velocity and the accelerations before it, each times its gain [...,_RECENT]."""
    vectors = ops.split(ops.concatenate([velocities[..., :2], _accelerations(velocities)], axis=-1), _RECENT, axis=-1)
    return sum(gains[..., number, None] * vector for number, vector in enumerate(vectors))


def _speed(velocities: Tensor) -> Tensor:
    return ops.minimum(ops.sqrt(2 * ops.mean(ops.square(velocities), axis=-1, keepdims=True)), 8.0)


def _mask_cost(logit: Tensor, moved: Tensor, frame: Tensor) -> Tensor:
    """It grows with foreground near which nothing has moved, and with outlines where the picture has no edge.

    Without the first the whole frame becomes foreground, and stretches like rubber. Without the second, things tear.
    """
    still = 0.1 + ops.exp(-4 * box_blur(pool(moved, FINE)))
    cost, mask = ops.mean(still * pool(ops.softplus(logit), FINE), axis=(2, 3), keepdims=True), ops.sigmoid(logit)
    for axis in (2, 3):
        flat = ops.exp(-3 * ops.mean(ops.abs(ops.diff(frame, axis=axis)), axis=-1, keepdims=True))
        cost += 4 * ops.mean(flat * absolute(ops.diff(mask, axis=axis)), axis=(2, 3), keepdims=True)
    return cost


def _lag_weights(frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights of the context's frames, oldest first: a triangular window for each of `_LAGS`, and one even row."""
    lags = np.arange(max(frames, _SHORTEST))
    weights = np.array([*(np.interp(lags, _LAGS, peak) for peak in np.eye(len(_LAGS))), np.ones(len(lags))])
    stands_for = np.eye(frames)[np.maximum(frames - 1 - lags, 0)]
    weights = (weights / weights.sum(axis=1, keepdims=True) @ stands_for).astype("float32")
    return weights[:-1], weights[-1:]


def _over_time(clips: Tensor, weights: np.ndarray) -> list[Tensor]:
    """A weighted sum [B,1,h,w,D] of the frames [B,T,h,w,D] for each row of the weights."""
    sums = ops.matmul(
        ops.convert_to_tensor(weights), ops.reshape(clips, (-1, clips.shape[1], np.prod(clips.shape[2:])))
    )
    return ops.split(ops.reshape(sums, (-1, len(weights), *clips.shape[2:])), len(weights), axis=1)


def _inpainted(frame: Tensor, mask: Tensor) -> Tensor:
    """A fine map in which the background's colours spread over the foreground, by normalised convolution."""
    known = pool(ops.concatenate([frame, ops.ones_like(mask)], axis=-1) * ops.square(1 - mask), FINE)
    known = known + 0.3 * box_blur(known) + 0.03 * upsample(box_blur(box_blur(pool(known, 2))), 2)
    return ops.stop_gradient((known[..., :-1] + 1e-4 * pool(frame, FINE)) / (known[..., -1:] + 1e-4))
