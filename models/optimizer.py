"""Adam for one player, which applies a gradient only when it is finite.

It follows `keras.optimizers.Adam` in a single fused pass over each weight, and clips after the
replicas' gradients are averaged, so that the number of devices does not change the update.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from foreframe.models.backends.tensorflow.replicas import Replicas
from foreframe.models.options import OptimizerOptions
from foreframe.utils.clip import Tensor

_EPSILON = 1e-7
_FIRST_SCALE = 2.0**10
_STEPS_BEFORE_DOUBLING = 2000


class Update(NamedTuple):
    healthy: Tensor  # False when the run cannot go on.
    gradient_norm: Tensor


class Adam:
    """With `loss_scaling`, an overflowing gradient skips its step and halves the scale."""

    def __init__(
        self, weights: Mapping[str, keras.Variable], options: OptimizerOptions, *, loss_scaling: bool = False
    ) -> None:
        self._options, self._loss_scaling = options, loss_scaling
        self.weights = [weight.value for weight in weights.values()]
        self._means = [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in self.weights]
        self._squares = [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in self.weights]
        self._updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._scale = tf.Variable(_FIRST_SCALE, trainable=False)
        self.state = {
            "updates": self._updates,
            "loss_scale": self._scale,
            **{f"mean/{name}": mean for name, mean in zip(weights, self._means, strict=True)},
            **{f"square/{name}": square for name, square in zip(weights, self._squares, strict=True)},
        }

    def minimise(self, loss: Tensor, tape: tf.GradientTape, *, rate: Tensor, replicas: Replicas) -> Update:
        """Takes one step down the mean over replicas of `loss`."""
        scale = tf.identity(self._scale) if self._loss_scaling else tf.constant(1.0)
        gradients = tape.gradient(loss, self.weights, scale, tf.UnconnectedGradients.ZERO)
        loss, *gradients = replicas.mean([loss, *gradients])
        norm = tf.linalg.global_norm(gradients) / scale
        if self._loss_scaling or self._options.clip_norm:
            limit = tf.minimum(1.0, self._options.clip_norm / norm) if self._options.clip_norm else 1.0
            gradients = [gradient * (limit / scale) for gradient in gradients]
        finite = tf.math.is_finite(loss) & tf.math.is_finite(norm)
        tf.cond(finite, lambda: self._apply(gradients, rate), lambda: None)
        if not self._loss_scaling:
            return Update(finite, norm)
        growth = tf.where(self._updates % _STEPS_BEFORE_DOUBLING == 0, 2.0, 1.0)
        assign(self._scale, scale * tf.where(finite, growth, 0.5))
        return Update(tf.math.is_finite(loss) & (finite | (scale > 1 / _FIRST_SCALE)), norm)

    def _apply(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        updates = self._updates + 1
        assign(self._updates, updates)
        beta_1, beta_2, count = self._options.beta_1, self._options.beta_2, tf.cast(updates, tf.float32)
        shared = {"beta1": beta_1, "beta2": beta_2, "beta1_power": beta_1**count, "beta2_power": beta_2**count}
        for weight, mean, square, gradient in zip(self.weights, self._means, self._squares, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, lr=rate, epsilon=_EPSILON, **shared
            )  # fmt: skip


def assign(variable: tf.Variable, value: Tensor) -> None:
    """Sets this replica's copy alone. Every replica holds the same value, so none need wait for another."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
