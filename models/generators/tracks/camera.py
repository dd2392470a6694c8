"""Forecasts the camera's motion, as one `affine` field that moves the whole picture, so that nothing in it bends.

The field follows a damped spring under random forces. A small network sets its coefficients from how the camera has
been moving, and every force is in proportion to the speed in the context. So a fixed camera stays exactly fixed.
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import affine
from foreframe.models.generators.tracks.trajectories import HABITS, STEPS, changes, habits
from foreframe.models.layers.residual import Linear
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor

# Of noise: a lasting force, a brief one and a jitter, and two numbers that vary the speed and the forces' strength.
CHANNELS = 3 * affine.SIZE + 2
FEATURES = 2 * HABITS  # See `features`.
_WIDTH = 96
# The shift has one set of coefficients, and the four slopes share another.
_PARTS = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1]], "float32")
_RECENCY = (0.3 * 0.7 ** np.arange(STEPS)[:, None]).astype("float32")
# Before training, in the order of `Course`.
_RATES = np.array([0.9, 0.7, 0.005, 0.3], "float32")[:, None]
_STRENGTHS = np.array([0.1, 0.08, 0.03, 0.08], "float32")[:, None]
_FURTHEST = np.array([3, 3, 0.45, 0.45, 0.45, 0.45], "float32")  # In `affine.radius`. Under 0.5, no slope can fold it.


class Course(NamedTuple):
    """How the camera will go on. Each part is [B,1,1,1,affine.SIZE]."""

    velocity: Tensor
    acceleration: Tensor
    rest: Tensor  # Where the spring pulls it.
    kept_velocity: Tensor
    kept_acceleration: Tensor
    stiffness: Tensor
    tails: Tensor  # How much the strength of the forces varies.
    lasting_force: Tensor
    brief_force: Tensor
    jitter: Tensor
    forward_force: Tensor  # Along the first velocity.


class Moving(NamedTuple):
    """The camera's state. Each part is [B,1,1,1,affine.SIZE]."""

    field: Tensor  # Since the last context frame.
    velocity: Tensor
    acceleration: Tensor


def features(past: Tensor) -> Tensor:
    """The camera's velocities [B,1,1,1,STEPS,affine.SIZE], newest first -> [B,1,1,1,FEATURES]."""
    return ops.concatenate([habits(part) for part in ops.split(past, [2], axis=-1)], axis=-1)


def speed(past: Tensor) -> Tensor:
    """The same -> how fast it has lately moved the picture: [B,1,1,1,1]."""
    return ops.sqrt(ops.sum(_RECENCY * ops.square(past), axis=(-2, -1)))[..., None]


class Camera(keras.layers.Layer):
    """Reads the context into a `Course`."""

    def __init__(self, options: ModelOptions, *, cell: int) -> None:
        super().__init__(autocast=False)
        self.read, self.read_scene = Linear(options, FEATURES, _WIDTH, gain=1.4), Linear(options, cell, _WIDTH, gain=0)
        self.middle = Linear(options, _WIDTH, _WIDTH)
        self.out_course = Linear(options, _WIDTH, len(_PARTS) * (3 * STEPS + len(_RATES) + len(_STRENGTHS)), gain=0)

    def course(self, past: Tensor, cells: Tensor) -> Tensor:
        """`past` as in `features`, and the encoder's cells -> the parts of a `Course`, joined on the last axis."""
        x = ops.leaky_relu(self.read(features(past)) + self.read_scene(ops.mean(cells, (2, 3), keepdims=True)), 0.1)
        outputs = 0.5 * self.out_course(x + ops.leaky_relu(self.middle(x), 0.1))
        outputs = ops.matmul(ops.reshape(outputs, (-1, outputs.shape[-1] // len(_PARTS), len(_PARTS))), _PARTS)
        past = ops.reshape(past, (-1, STEPS, affine.SIZE))
        *filters, rates, strengths = ops.split(outputs, [STEPS, 2 * STEPS, 3 * STEPS, 3 * STEPS + len(_RATES)], axis=1)
        gain, acceleration, rest = (
            ops.sum(weights * values, axis=1, keepdims=True)
            for weights, values in zip(filters, (changes(past), changes(past), past), strict=True)
        )
        velocity = past[:, :1] + 0.5 * gain
        squares = ops.sum(_RECENCY * ops.square(past), axis=1, keepdims=True)
        pace = ops.sqrt(ops.matmul(squares, _PARTS.T @ _PARTS + 0.03))
        forces = _STRENGTHS * ops.exp(3 * ops.tanh(strengths / 2)) * ops.concatenate([pace] * 3 + [velocity], axis=1)
        rates = ops.sigmoid(2 * rates + np.log(_RATES / (1 - _RATES)))
        course = ops.concatenate([velocity, 0.3 * acceleration, rest, rates, forces], axis=1)
        return ops.reshape(course, (-1, 1, 1, 1, len(Course._fields) * affine.SIZE))


def start(course: Tensor) -> Moving:
    """The camera in the last context frame."""
    parts = _parts(course)
    return Moving(ops.zeros_like(parts.velocity), parts.velocity, parts.acceleration)


@fused
def advance(course: Tensor, before: Moving, noise: Tensor, correlated: Tensor) -> tuple[Moving, Tensor]:
    """The next state and its field, from a frame's fresh and correlated noise [B,1,1,1,CHANNELS]."""
    parts = _parts(course)
    _, brief, jitter, _ = ops.split(noise, [affine.SIZE, 2 * affine.SIZE, 3 * affine.SIZE], axis=-1)
    lasting, forward, strength = correlated[..., : affine.SIZE], correlated[..., -2:-1], correlated[..., -1:]
    force = parts.lasting_force * lasting + parts.brief_force * brief + parts.forward_force * forward
    force = ops.exp(parts.tails * strength) * force - parts.stiffness * (before.field - parts.rest)
    velocity = parts.kept_velocity * before.velocity + before.acceleration + force
    after = Moving(before.field + velocity, velocity, parts.kept_acceleration * before.acceleration)
    return after, after.field + parts.jitter * jitter


def limited(field: Tensor, size: tuple[int, int]) -> Tensor:
    """Keeps some of the picture in view in a long forecast."""
    furthest = affine.radius(size) * _FURTHEST
    return furthest * ops.tanh(field / furthest)


def _parts(course: Tensor) -> Course:
    return Course(*ops.split(course, len(Course._fields), axis=-1))
