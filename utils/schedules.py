"""Learning rates as functions of the number of completed steps."""

import math
from typing import Any

import keras
from keras import ops

from foreframe.utils.clip import Tensor


@keras.saving.register_keras_serializable(package="foreframe")
class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    """Rises as `(step / warmup_steps) ** power`, then shrinks by `decay_rate` every `decay_steps`.

    With `cosine` it shrinks once, along half a cosine, and stays there.
    """

    def __init__(
        self,
        learning_rate: float,
        warmup_steps: int,
        decay_steps: int = 5000,
        decay_rate: float = 0.975,
        *,
        staircase: bool = True,
        power: float = 1.0,
        cosine: bool = False,
    ) -> None:
        self.learning_rate, self.warmup_steps, self.power = learning_rate, warmup_steps, power
        self.decay_steps, self.decay_rate, self.staircase, self.cosine = decay_steps, decay_rate, staircase, cosine
        if warmup_steps < 0 or min(decay_steps, decay_rate, power) <= 0:
            raise ValueError(f"Warm-up must be 0 or more and the rest positive, got {self.get_config()}.")

    def __call__(self, step: Tensor, decay_steps: Tensor | None = None) -> Tensor:
        """The learning rate, a float32 scalar, once `step` steps are complete. `decay_steps` replaces its own."""
        step = ops.cast(step, "float32")
        periods = (step - self.warmup_steps) / (self.decay_steps if decay_steps is None else decay_steps)
        periods = ops.floor(periods) if self.staircase else periods
        if self.cosine:
            decay = 1 - (1 - self.decay_rate) * (1 - ops.cos(math.pi * ops.minimum(periods, 1.0))) / 2
        else:
            decay = ops.exp(periods * math.log(self.decay_rate))
        rise = ops.power(step / max(self.warmup_steps, 1), self.power)
        return self.learning_rate * ops.where(step < self.warmup_steps, rise, decay)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, from which Keras rebuilds a saved schedule."""
        names = ("learning_rate", "warmup_steps", "decay_steps", "decay_rate", "staircase", "power", "cosine")
        return {name: getattr(self, name) for name in names}


def exponential_decay_with_warmup(
    learning_rate: float, warmup_steps: int, decay_steps: int, decay_rate: float, *, staircase: bool = False
) -> WarmUp:
    """The linear warm-up schedule, whose decay is smooth unless `staircase` is set."""
    return WarmUp(learning_rate, warmup_steps, decay_steps, decay_rate, staircase=staircase)
