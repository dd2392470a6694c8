"""What an objective is, and those that need no critic."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import keras
from keras import ops

from foreframe.models.options import LossOptions, ModelOptions
from foreframe.utils.clip import Layout, Tensor


class Comparison(NamedTuple):
    """Whole clips, context included and already smoothed. Missing cells are 0 on both sides."""

    real: Tensor  # [B,T,H,W,C]
    fakes: list[Tensor]  # One [B,T,H,W,C] for each future drawn from the same contexts.
    gather: Callable[[Tensor], Tensor]  # From these B rows to those of the whole batch.


class Loss(NamedTuple):
    value: Tensor
    metrics: dict[str, Tensor]


class Objective:
    """A loss for the generator and, if it has critics, one for them."""

    samples = 1  # Futures that it needs for each context.

    def __init__(self, layout: Layout, options: LossOptions, networks: ModelOptions) -> None:
        self.layout, self.options = layout, options
        self.critics: dict[str, keras.layers.Layer] = {}

    def generator_loss(self, clips: Comparison) -> Loss:
        raise NotImplementedError

    def critic_loss(self, clips: Comparison) -> Loss:
        raise NotImplementedError

    def _per_frame(self, cells: Tensor) -> Tensor:
        """Sums over each predicted frame: [B,T,H,W,C] -> [B,horizon]."""
        # Slicing whole clips has a slow gradient, so the sum comes first.
        return ops.sum(ops.reshape(cells, (*cells.shape[:2], -1)), axis=2)[:, self.layout.context :]


class SquaredError(Objective):
    """Summed over a frame, which puts it on the scale of `cot`. Its best forecast is the mean future."""

    def generator_loss(self, clips: Comparison) -> Loss:
        errors = [self._per_frame(ops.square(fake - clips.real)) for fake in clips.fakes]
        return Loss(ops.mean(ops.stack(errors)), {})


class AbsoluteError(Objective):
    """Summed over a frame. Its best forecast is each pixel's median."""

    def generator_loss(self, clips: Comparison) -> Loss:
        errors = [self._per_frame(ops.abs(fake - clips.real)) for fake in clips.fakes]
        return Loss(ops.mean(ops.stack(errors)), {})


class EnergyScore(Objective):
    """A proper score of each frame: lowest when the samples are spread as the truth is."""

    def __init__(self, layout: Layout, options: LossOptions, networks: ModelOptions) -> None:
        super().__init__(layout, options, networks)
        self.samples = options.energy_samples

    def generator_loss(self, clips: Comparison) -> Loss:
        error = ops.mean(ops.stack([self._distance(fake, clips.real) for fake in clips.fakes]))
        spread = ops.mean(ops.stack([self._distance(*pair) for pair in itertools.combinations(clips.fakes, 2)]))
        return Loss(error - spread / 2, {"sample_distance": spread})

    def _distance(self, a: Tensor, b: Tensor) -> Tensor:
        # The constant keeps the gradient finite for equal frames, such as wholly missing ones.
        return ops.mean(ops.sqrt(self._per_frame(ops.square(a - b)) + 1e-8))
