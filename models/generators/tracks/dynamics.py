"""Advances the cells by one frame. Each proposes a velocity and a spin, and follows the mean proposal of its group."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import CELL, FINE
from foreframe.models.generators.tracks.encoder import SCENE, Encoded
from foreframe.models.generators.tracks.groups import group_mean
from foreframe.models.layers import pointer, points
from foreframe.models.layers.residual import Linear
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor

_GEOMETRY, _CONTACT = 25, 32
_ACCELERATION = np.array([0.08, 0.08, 0.005], "float32")  # For an output and a pace of 1: in pixels, and in radians.
_PAN_ACCELERATION = 0.08
_LEAST_PACE = np.array([0.7, 0.1], "float32")  # What stands still can begin to move.
_SPRING = 0.01  # Pulls a group back to its start, unless it learns to cancel that. It keeps long forecasts in view.
_FASTEST = np.array([64.0, 64.0, 1.5], "float32")


class Cells(NamedTuple):
    """The state of the cells. Each part is [B,1,H/CELL,W/CELL,...], on the grid where the cells began."""

    hidden: Tensor
    position: Tensor  # In pixels.
    angle: Tensor
    velocity: Tensor  # Of the position and of the angle.
    bend: Tensor  # A cell's own offset from the position, which decays so that a body does not fall apart.
    scroll: Tensor  # How far the background has moved here,
    pan: Tensor  # and its velocity.


class Dynamics(keras.layers.Layer):
    """A gated recurrent unit for each cell, which also sees its neighbours, its group, the edges and the scene."""

    def __init__(self, options: ModelOptions, *, cell: int, actions: bool) -> None:
        super().__init__(autocast=False)
        message = cell // 6
        self.message, self.neighbours = (
            Linear(options, cell, message),
            Linear(options, message + 4, cell, size=3, gain=0.5),
        )
        self.read = Linear(options, cell + message + SCENE, cell, gain=1.2)
        self.middle = Linear(options, cell, cell, gain=0.7)
        self.read_geometry = Linear(options, _GEOMETRY, cell, gain=1.5)
        self.update, self.out_motion = Linear(options, cell, 2 * cell), Linear(options, cell, 12, gain=0)
        if actions:
            self.touch = Linear(options, SCENE + 2 + len(pointer.WIDTHS), _CONTACT, gain=1.5)
            self.push, self.out_contact = Linear(options, 6, _CONTACT), Linear(options, _CONTACT, cell)

    @staticmethod
    def start(context: Encoded) -> Cells:
        """The cells in the last context frame."""
        zeros = ops.zeros_like(context.centre)
        position = zeros + points.centres(zeros, CELL)
        return Cells(context.hidden, position, zeros[..., :1], context.velocity, zeros, zeros, context.pan)

    def advance(
        self, context: Encoded, cells: Cells, size: Tensor, drive: Tensor, modulation: Tensor, hand: Tensor = None
    ) -> Cells:
        """One step in a frame of `size` [2]. `hand` [B,1,1,1,4] is the action pointer's position and velocity."""
        centre = group_mean(context.groups, cells.position)
        # Gradients through what a cell sees of its own motion make training chaotic.
        fixed, fixed_centre = Cells(*map(ops.stop_gradient, cells)), ops.stop_gradient(centre)
        scale, shift = ops.split(modulation, 2, axis=-1)
        driven = (cells.hidden + drive) * (1 + scale) + shift
        message, geometry = self.message(driven), _geometry(fixed._replace(hidden=None), fixed_centre, size)
        x = self.read(
            driven, group_mean(context.groups, message), points.sample(context.scene, fixed.position / FINE - 0.5)
        )
        x = x + self.read_geometry(geometry) + self.neighbours(message, geometry[..., :4])
        if hand is not None:
            x = x + self._contact(context, fixed, fixed_centre, ops.stop_gradient(hand))
        x = ops.leaky_relu(x, 0.1)
        x = x + ops.leaky_relu(self.middle(x), 0.1)
        proposal, bend, pan = _propose(
            self.out_motion(x), cells._replace(hidden=None), centre - context.centre, context.pace, context.vigour
        )
        velocity = group_mean(context.groups, proposal)
        position, angle = _move(cells.position, cells.angle, centre, velocity)
        return Cells(_gated(cells.hidden, self.update(x)), position, angle, velocity, bend, cells.scroll + pan, pan)

    def _contact(self, context: Encoded, cells: Cells, centre: Tensor, hand: Tensor) -> Tensor:
        """What lies under the pointer, had the scene moved as this cell has, times how the pointer pushes it."""
        position, velocity = ops.split(hand, 2, axis=-1)
        offset = position - cells.position
        place = points.centres(offset, CELL) + points.rotate(points.rotation(-cells.angle), offset)
        under = points.sample(context.scene, place / FINE - 0.5)
        touch = self.touch(under, ops.tanh(offset / CELL), pointer.heatmaps(offset / 2))
        torque = points.cross(ops.tanh((position - centre) / 16), velocity)
        push = self.push(
            velocity - cells.velocity[..., :2], velocity + ops.zeros_like(offset), torque, ops.ones_like(torque)
        )
        return self.out_contact(ops.silu(touch) * push)


@fused
def _geometry(cells: Cells, centre: Tensor, size: Tensor) -> Tensor:
    """Bounded features of a cell's motion, and of how near it and its group are to each edge: [...,_GEOMETRY].

    Its neighbours see the first four.
    """
    position = cells.position
    edges, group_edges = (ops.concatenate([point, size - point], axis=-1) for point in (position, centre))
    features = [
        2 * ops.tanh((position - points.centres(position, CELL)) / 16),
        2 * ops.tanh(cells.velocity * np.array([0.25, 0.25, 4], "float32")),
        ops.tanh(2 * cells.velocity[..., :2]),
        ops.tanh(cells.pan),
        ops.tanh(cells.scroll / 4),
        ops.clip(1.5 - edges / 8, 0, 3),
        2 * ops.tanh(ops.relu(1 - group_edges / 8)),
        ops.clip(2 - group_edges / 10, 0, 3),
        ops.tanh((position - centre) / 12),
    ]
    return ops.concatenate(features, axis=-1)


@fused
def _propose(
    outputs: Tensor, cells: Cells, travelled: Tensor, pace: Tensor, vigour: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's proposed velocity, its next bend, and the background's next velocity there."""
    damping, acceleration, stiffness, bending, pan_acceleration = ops.split(outputs, [4, 7, 8, 10], axis=-1)
    kept, pan_kept = ops.split(ops.maximum(1.02 - ops.softplus(1.5 * damping - 2.5), -1.2), [3], axis=-1)
    pull = 2 * _SPRING * ops.sigmoid(4 * stiffness) * ops.concatenate([travelled, cells.angle], axis=-1)
    pace, pan_pace = ops.split(vigour * (pace + _LEAST_PACE), 2, axis=-1)
    proposal = ops.clip(kept * cells.velocity + _ACCELERATION * pace * acceleration - pull, -_FASTEST, _FASTEST)
    pan = ops.clip(pan_kept * cells.pan + _PAN_ACCELERATION * pan_pace * pan_acceleration, -_FASTEST[0], _FASTEST[0])
    return proposal, 0.9 * cells.bend + 0.15 * pace * bending, pan


@fused
def _move(position: Tensor, angle: Tensor, centre: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
    """Turns each cell about its group's centre, and shifts it."""
    shift, spin = ops.split(velocity, [2], axis=-1)
    return centre + shift + points.rotate(points.rotation(spin), position - centre), angle + spin


@fused
def _gated(hidden: Tensor, update: Tensor) -> Tensor:
    new, gate = ops.split(update, 2, axis=-1)
    return hidden + ops.sigmoid(gate - 1) * (2 * ops.tanh(new) - hidden)
