"""Adam for the generator or the critics, as a pure function that changes nothing when a gradient is not finite.

It follows `keras.optimizers.Adam`, but clips after the replicas' gradients are averaged, so that the number
of devices does not change the update. It never branches on a value, which would make the host wait.
With --muon, hidden kernels take Muon's step instead.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
from keras import ops

from foreframe.models import backends, muon
from foreframe.models.backends.base import Replicas, Tensors
from foreframe.models.options import OptimizerOptions
from foreframe.utils.clip import Tensor

_EPSILON = 1e-7
_FIRST_SCALE = 2.0**10
_STEPS_BEFORE_DOUBLING = 2000


class Gradient(NamedTuple):
    """A gradient, averaged over the replicas."""

    scaled: Tensors  # By weight, still multiplied by the loss scale.
    norm: Tensor
    finite: Tensor  # Whether it can be applied.
    healthy: Tensor  # False when the run cannot go on.


class Adam:
    """With `loss_scaling`, an overflowing gradient skips its step and halves the scale.

    Its methods take the learner's whole state, in which `variables` gives the names of its own part.
    """

    def __init__(
        self,
        weights: Mapping[str, keras.Variable],
        options: OptimizerOptions,
        *,
        loss_scaling: bool = False,
        prefix: str = "adam",
    ) -> None:
        self._options, self._loss_scaling, self._prefix = options, loss_scaling, prefix
        self.trained = [name for name, weight in weights.items() if weight.trainable]
        self._by_muon = [name for name in self.trained if options.muon and muon.applies_to(name, weights[name].shape)]
        self._by_adam = [name for name in self.trained if name not in self._by_muon]
        self._updates, self._scale = f"{prefix}/updates", f"{prefix}/loss_scale"
        self.variables = {
            self._updates: keras.Variable(0, dtype=backends.active().counter_dtype, trainable=False),
            self._scale: keras.Variable(_FIRST_SCALE, dtype="float32", trainable=False),
        }
        for moment, names in (("mean", self.trained), ("square", self._by_adam)):
            for name in names:
                zeros = keras.Variable("zeros", weights[name].shape, "float32", trainable=False)
                self.variables[f"{prefix}/{moment}/{name}"] = zeros

    def gradient(
        self, function: Callable[[Tensors], tuple[Tensor, Any]], state: Tensors, replicas: Replicas
    ) -> tuple[Gradient, Any]:
        """Differentiates `function(state)`, which returns a loss and auxiliary data, for this optimiser's weights."""
        scale = state[self._scale] if self._loss_scaling else 1.0

        def scaled_loss(weights: Tensors) -> tuple[Tensor, Any]:
            loss, rest = function(state | weights)
            return loss * scale, (loss, rest)

        found, (loss, rest) = backends.active().gradient(scaled_loss, {name: state[name] for name in self.trained})
        loss, *gradients = replicas.mean([loss, *(found[name] for name in self.trained)])
        norm = _global_norm(gradients) / scale
        finite = healthy = ops.isfinite(loss) & ops.isfinite(norm)
        if self._loss_scaling:
            healthy = ops.isfinite(loss) & (finite | (scale > 1 / _FIRST_SCALE))
        return Gradient(dict(zip(self.trained, gradients, strict=True)), norm, finite, healthy), rest

    def update(self, state: Tensors, gradient: Gradient, *, rate: Tensor, allowed: Tensor) -> Tensors:
        """The new values of this optimiser's weights and `variables`: the old ones, unless the step is `allowed`."""
        options, applied = self._options, allowed & gradient.finite
        scale, updates = state[self._scale], state[self._updates]
        count = ops.cast(updates + 1, "float32")
        factor = 1 / scale if self._loss_scaling else ops.ones_like(scale)
        if options.clip_norm:
            factor = factor * ops.minimum(1.0, options.clip_norm / gradient.norm)
        adam_rate = rate * options.adam_lr_factor
        unbiased = adam_rate * ops.sqrt(1 - ops.power(options.beta_2, count)) / (1 - ops.power(options.beta_1, count))

        keys = [(name, f"{self._prefix}/mean/{name}", f"{self._prefix}/square/{name}") for name in self._by_adam]
        before = [_Slots(*(state[key] for key in triple)) for triple in keys]
        gradients = [gradient.scaled[name] for name in self._by_adam]
        after = _adam(before, gradients, factor, unbiased, applied, beta_1=options.beta_1, beta_2=options.beta_2)
        new = {key: value for pair in zip(keys, after, strict=True) for key, value in zip(*pair, strict=True)}
        nesterov = []
        for name in self._by_muon:
            key, own = f"{self._prefix}/mean/{name}", gradient.scaled[name] * factor
            mean = state[key] + (own - state[key]) * (1 - options.beta_1)
            nesterov.append(mean + (own - mean) * (1 - options.beta_1))
            new[key] = ops.where(applied, mean, state[key])
        for name, direction in zip(self._by_muon, muon.directions(nesterov), strict=True):
            direction = direction + options.weight_decay * state[name] if options.weight_decay else direction
            new[name] = ops.where(applied, state[name] - rate * direction, state[name])

        updates = updates + ops.cast(applied, updates.dtype)
        if self._loss_scaling:
            growth = ops.where(ops.equal(updates % _STEPS_BEFORE_DOUBLING, 0), 2.0, 1.0)
            scale = ops.where(allowed, scale * ops.where(gradient.finite, growth, 0.5), scale)
        return new | {self._updates: updates, self._scale: scale}


class _Slots(NamedTuple):
    weight: Tensor
    mean: Tensor
    square: Tensor


def _global_norm(gradients: list[Tensor]) -> Tensor:
    return ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))


@backends.fused
def _adam(
    slots: list[_Slots],
    gradients: list[Tensor],
    factor: Tensor,
    rate: Tensor,
    applied: Tensor,
    *,
    beta_1: float,
    beta_2: float,
) -> list[_Slots]:
    updated = []
    for old, gradient in zip(slots, gradients, strict=True):
        gradient = gradient * factor
        mean = ops.where(applied, old.mean + (gradient - old.mean) * (1 - beta_1), old.mean)
        square = ops.where(applied, old.square + (ops.square(gradient) - old.square) * (1 - beta_2), old.square)
        weight = ops.where(applied, old.weight - rate * mean / (ops.sqrt(square) + _EPSILON), old.weight)
        updated.append(_Slots(weight, mean, square))
    return updated
