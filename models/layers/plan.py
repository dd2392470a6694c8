"""How the general generator reads actions, whether they are targets, as a robot's pose is, or pushes."""

import keras
import numpy as np
from keras import ops

from foreframe.models.layers.residual import Linear
from foreframe.models.layers.shapes import spread
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Tensor

FEATURES = 4  # For each value of an action.
_MEMORY = 0.9


def start(origin: Tensor) -> Tensor:
    """The history where the context ends, from its last action [...,A]: [...,2A]."""
    return ops.concatenate([origin, ops.zeros_like(origin)], axis=-1)


def advance(history: Tensor, action: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
    """The next history, and the features: the action, its way from `origin` now and of late, and a decaying sum."""
    recent, total = ops.split(history, 2, axis=-1)
    recent, total = (recent + action) / 2, _MEMORY * total + action
    features = [action, 2 * (action - origin), 2 * (recent - origin), total / 5]
    return ops.concatenate([recent, total], axis=-1), ops.concatenate(features, axis=-1)


class Placed(keras.layers.Layer):
    """Two layers over the features and each place's coordinates, so that an action can point at a place."""

    def __init__(self, options: ModelOptions, vectors: int, *, hidden: int, outputs: int) -> None:
        super().__init__(autocast=False)
        self.first = Linear(options, FEATURES * vectors + 2, hidden, gain=2.5)
        self.second = Linear(options, hidden, outputs, gain=0.6)

    def call(self, features: Tensor, *, like: Tensor) -> Tensor:
        """[B,T,1,1,FEATURES*A] -> [B,T,H,W,outputs], at the size of `like`."""
        features, size = spread(features, like), np.array(like.shape[2:4])
        places = (4 * (np.moveaxis(np.indices(size.tolist()), 0, -1) + 0.5) / size - 2).astype("float32")
        return self.second(ops.relu(self.first(features, ops.zeros_like(features[..., :2]) + places)))
