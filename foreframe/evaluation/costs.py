"""What a generator costs, for a paper's table."""

import math
from typing import TYPE_CHECKING

import numpy as np

from foreframe.models import backends
from foreframe.utils.clip import Clip, Tensor

if TYPE_CHECKING:
    from foreframe.models.forecast import Forecaster


def of(forecaster: "Forecaster", clip: Clip) -> dict[str, int | None]:
    """Its `parameters`, and the `flops` of one sample of a clip's horizon, at two for a multiplication and addition."""
    from foreframe.models.rollout import Rollout  # Imports Keras, whose backend had to be chosen first.

    generator, horizon = forecaster.generator, clip.frames.shape[1] - forecaster.layout.context
    # Two rows, since a lone image may be computed twice.
    context = forecaster.normalised(clip).apply(lambda part: part[[0, 0]])
    noise = np.zeros((2, horizon, *generator.noise_shape(*clip.frames.shape[2:4])), "float32")

    def draw(context: Clip, noise: Tensor) -> Tensor:
        return Rollout(generator, context).draw(noise)

    with backends.plain():
        flops = backends.active().operations(draw, context, noise)
    parameters = sum(math.prod(weight.shape) for weight in generator.trainable_weights)
    return {"parameters": parameters, "flops": None if flops is None else flops // 2}
