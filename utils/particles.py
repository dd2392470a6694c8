"""How clips hold particles.

Frames are [T,P,1,D]: the positions of P particles, in the data's units, with NaN or a mask where there is none.
Maps are [T,P,1,1+2D]: each particle's type, and the low and then the high wall of each axis.
"""

from typing import NamedTuple

import numpy as np

from foreframe.utils.clip import Tensor

MAX_PARTICLES, TYPES = 100_000, 16


class Facts(NamedTuple):
    """What maps [...,1+2D] say of each particle."""

    types: Tensor  # [...]
    low: Tensor  # [...,D]
    high: Tensor


def facts_of(maps: Tensor) -> Facts:
    """The inverse of `as_maps`."""
    dimensions = maps.shape[-1] // 2
    return Facts(maps[..., 0], maps[..., 1 : 1 + dimensions], maps[..., 1 + dimensions :])


def as_maps(types: np.ndarray, bounds: np.ndarray, length: int) -> np.ndarray:
    """From types [P] and bounds [D,2]."""
    facts = np.column_stack([types, np.tile(bounds.T.ravel(), (len(types), 1))]).astype("float32")
    return np.broadcast_to(facts[:, None], (length, len(types), 1, facts.shape[1]))
