"""A simulator of particles, after Sanchez-Gonzalez et al. (2020): messages between neighbours give accelerations.

Positions are in the data's units, and time in frames. Inside, arrays are [B,1,P,neighbours or 1,features].
"""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from scipy.spatial import KDTree

from foreframe.models import backends
from foreframe.models.generators.base import Generator
from foreframe.models.layers.neighbours import nearest
from foreframe.models.layers.residual import Linear, rms_norm
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.particles import TYPES, facts_of

_ROUNDS = 3
_CROWDED = 0.1  # The share of particles that have more than --neighbours within a measured radius.


class Scene(NamedTuple):
    """All that the next positions depend on."""

    history: Tensor  # [B,context,P,1,D]
    present: Tensor  # [B,1,P,1,1]; 1 for a particle that is there at the newest time
    maps: Tensor  # [B,1,P,1,1+2D]; see `utils.particles`


class Round(keras.layers.Layer):
    """Each edge hears of its two ends, and each particle of the sum of its edges."""

    def __init__(self, options: ModelOptions, depth: int) -> None:
        super().__init__(autocast=False)
        self.ends, self.edge = Linear(options, depth, 2 * depth, gain=0.5), Linear(options, depth, depth, gain=1.4)
        self.first, self.second = Linear(options, 2 * depth, depth, gain=1.4), Linear(options, depth, depth, gain=0.5)

    def call(self, nodes: Tensor, edges: Tensor, places: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The new nodes and edges."""
        normalised = rms_norm(nodes)
        own, other = ops.split(self.ends(normalised), 2, axis=-1)
        edges = ops.relu(self.edge(edges) + own + _of_neighbours(other, places))
        heard = ops.sum(edges * weights, axis=3, keepdims=True)
        return nodes + self.second(ops.relu(self.first(normalised, heard))), edges


class Graph(Generator):
    """It draws one future, whatever the noise. Its scales are the training data's, which `calibrate` measures."""

    open_loop = True
    stays_stable = True

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        depth, dimensions = 6 * options.g_filter_size, layout.channels
        self.radius, self.speed, self.acceleration = (
            self.add_weight((), "ones", trainable=False, name=name) for name in ("radius", "speed", "acceleration")
        )
        # 0 for a type that never moved in training, such as that of obstacles.
        self.moves = self.add_weight((TYPES,), "ones", trainable=False, name="moves")
        self.read_nodes = Linear(options, (layout.context + 5) * dimensions + TYPES, depth)
        self.mix_nodes = Linear(options, depth, depth, gain=1.4)
        self.read_edges = Linear(options, 2 * dimensions + 4, depth, gain=2)
        self.rounds = [Round(options, depth) for _ in range(_ROUNDS)]
        self.out_edges = Linear(options, depth, 2, gain=0)
        self.out_nodes = Linear(options, depth, 2 * dimensions, gain=0)

    def calibrate(self, clip: Clip) -> None:
        """Measures the usual speed and acceleration, which types move and, unless it is given, the radius."""
        positions = np.where(np.asarray(clip.mask) > 0, clip.frames, np.nan)[:, :, :, 0].astype("float64")
        velocities = np.diff(positions, axis=1)
        speed = _root_mean_square(velocities) or 1.0
        self.speed.assign(speed)
        self.acceleration.assign(max(_root_mean_square(np.diff(velocities, axis=1)), 1e-3 * speed))
        types = facts_of(np.asarray(clip.maps)[:, 0, :, 0]).types.astype(int)
        seen, moved = np.isfinite(velocities).any(axis=(1, 3)), (np.abs(velocities) > 0).any(axis=(1, 3))
        self.moves.assign(1.0 - np.isin(range(TYPES), np.setdiff1d(types[seen], types[moved])))
        scenes = [points[np.isfinite(points[:, 0])] for points in positions[:, -1]]
        reaches = [
            KDTree(points).query(points, [min(self.options.neighbours + 1, len(points))])[0]
            for points in scenes
            if len(points) > 1
        ]
        measured = np.quantile(np.concatenate(reaches), _CROWDED) if reaches else 0
        self.radius.assign(self.options.radius or measured or 10 * speed)

    def noise_shape(self, height: int, width: int) -> tuple[int]:
        """It is not used."""
        return (1,)

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The parts of a `Scene`, with the history on the last axis."""
        dimensions = self.layout.channels
        maps = inputs[:, -1:, :, :, 2 * dimensions : 2 * dimensions + self.layout.maps]
        scene = self.scene(inputs[..., :dimensions], inputs[..., dimensions : 2 * dimensions], maps)
        return [ops.concatenate(ops.split(scene.history, inputs.shape[1], axis=1), axis=-1), *scene[1:]], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The positions after each entry of the noise, and the last history."""
        joined, present, maps = features[:3]

        def step(history: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            change = self.acceleration * self.accelerations(Scene(history, present, maps))
            after = history[:, -1:] + present * (history[:, -1:] - history[:, -2:-1] + change)
            return ops.concatenate([history[:, 1:], after], axis=1), after[:, 0]

        start = ops.concatenate(ops.split(joined, self.layout.context, axis=-1), axis=1) if state is None else state
        history, positions = backends.active().scan(step, start, noise)
        return positions, history

    def scene(self, positions: Tensor, mask: Tensor, maps: Tensor) -> Scene:
        """From a context and its newest maps. A missing position is the last known one, or else the next."""
        frames, known = ops.split(positions, mask.shape[1], axis=1), ops.split(mask > 0, mask.shape[1], axis=1)
        for time in range(1, len(frames)):
            frames[time] = ops.where(known[time], frames[time], frames[time - 1])
            known[time] = known[time] | known[time - 1]
        for time in reversed(range(len(frames) - 1)):
            frames[time] = ops.where(known[time], frames[time], frames[time + 1])
        return Scene(ops.concatenate(frames, axis=1), mask[:, -1:, :, :, :1], maps)

    def mobility(self, scene: Scene) -> Tensor:
        """[B,1,P,1,1]: 1 for a particle that is there and may move."""
        return scene.present * ops.take(self.moves, ops.cast(scene.maps[..., :1], "int32"))

    def accelerations(self, scene: Scene) -> Tensor:
        """[B,1,P,1,D], in units of `self.acceleration`."""
        now, steps = scene.history[:, -1:], ops.diff(scene.history, axis=1)
        velocity, (types, low, high) = steps[:, -1:], facts_of(scene.maps)
        places, near = nearest(
            now[:, 0, :, 0], scene.present[:, 0, :, 0, 0] > 0, radius=self.radius, count=self.options.neighbours
        )
        near = ops.cast(near, "float32")[:, None, :, :, None]

        changes = ops.split(ops.diff(steps, axis=1) / self.acceleration, steps.shape[1] - 1, axis=1)
        walls = ops.concatenate([now - low, high - now, now + velocity - low, high - now - velocity], axis=-1)
        # Contact is decided within one step's travel, which may be a small part of the radius.
        walls = [
            ops.clip(1 - walls / self.radius, 0.0, 2.0),
            ops.tanh(walls[..., 2 * now.shape[-1] :] / self.speed) - 1,
        ]
        kinds = ops.cast(ops.equal(types[..., None], np.arange(TYPES, dtype="float32")), "float32")
        told = ops.concatenate([velocity / self.speed, *map(ops.arcsinh, changes), *walls, kinds], axis=-1)
        nodes = self.mix_nodes(ops.relu(self.read_nodes(told)))

        apart, closing = (near * (_of_neighbours(part, places) - part) for part in (now, velocity))
        distance, coming = _length(apart / self.radius), _length((apart + closing) / self.radius)
        direction, closing = apart / self.radius / distance, closing / self.speed
        approach = ops.sum(direction * closing, axis=-1, keepdims=True)
        told = ops.concatenate([direction, closing, 4 * distance - 2, 4 * coming - 2, approach, _length(closing)], -1)
        edges = ops.relu(self.read_edges(told))
        # An edge fades out toward the radius, so that nothing jumps as a neighbour comes into range.
        weights = near * ops.clip(3 - 3 * distance, 0.0, 1.0)
        for one in self.rounds:
            nodes, edges = one(nodes, edges, places, 0.3 * weights)

        push, drag = ops.split(self.out_edges(edges) * weights, 2, axis=-1)
        alone, braking = ops.split(self.out_nodes(nodes), 2, axis=-1)
        between = ops.sum(push * direction + drag * closing, axis=3, keepdims=True)
        return self.mobility(scene) * (alone + braking * velocity / self.speed + between)


def _of_neighbours(values: Tensor, places: Tensor) -> Tensor:
    """[B,1,P,1,F], [B,P,K] -> [B,1,P,K,F]."""
    return ops.take(ops.reshape(values, (-1, values.shape[-1])), places[:, None], axis=0)


def _length(vectors: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-8)


def _root_mean_square(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(known**2))) if known.size else 0.0
