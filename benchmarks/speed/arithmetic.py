"""Counts the arithmetic that a training step really does, from its traced program.

Only convolutions and matrix products count, at two operations for each multiply and add. Work that the step
skips, or whose result nothing uses, does not; nor do the products inside TensorFlow's small fused kernels.
"""

import numpy as np
from keras import ops

from benchmarks.speed.stock_training import compiled
from benchmarks.speed.timing import seconds
from foreframe.models import backends
from foreframe.models.learner import Learner
from foreframe.utils.clip import Clip


def product_rate(side: int) -> float:
    """Operations a second in a large float32 matrix product, at the precision that the networks get."""
    matrix = ops.convert_to_tensor(np.random.default_rng(0).standard_normal((side, side), "float32") / side**0.5)
    # A chain hides the time that it takes to launch a product and to read a number back.
    chain = compiled(lambda x: x @ (x @ (x @ (x @ x))))
    return 4 * 2 * side**3 / seconds(lambda: float(chain(matrix)[0, 0]), repeats=3)


def of_step(learner: Learner, clip: Clip) -> int:
    """The operations in one step on this batch."""
    state = {name: ops.convert_to_tensor(variable) for name, variable in learner.state.items()}
    arguments = state, clip.apply(ops.convert_to_tensor), ops.convert_to_tensor(1, "int32")
    return backends.active().operations(learner.step, *arguments) or 0
