"""Noise as a function of a seed and a position. Nothing here has state.

Unlike `keras.random`, it gives the same values on both backends.
"""

from foreframe.models import backends
from foreframe.utils.clip import Tensor

# Independent random streams: a generator's input in training and in forecasts, and what an objective draws for itself.
TRAINING, FORECAST, OBJECTIVE = 0, 1, 2
LAYERS = 3  # The seeds of stock layers such as dropout.


def key(seed: Tensor, *position: Tensor) -> Tensor:
    """An int32 pair for a stream such as `TRAINING`, and any further whole numbers within it."""
    return backends.active().key(seed, position)


def normal(shape: tuple[int, ...], pair: Tensor) -> Tensor:
    """Standard normal float32 noise that depends on the key alone."""
    return backends.active().normal(shape, pair)


def for_forecast(shape: tuple[int, ...], rows: Tensor, *, seed: Tensor, lead: Tensor) -> Tensor:
    """The noise of one frame, [B,1,*shape], for `rows` [B,2] of clip numbers and sample numbers.

    It depends on those, the seed and the lead time alone: not on the batch, nor on how far the forecast goes.
    """
    return backends.active().map_rows(lambda row: normal((1, *shape), key(seed, FORECAST, row[0], row[1], lead)), rows)
