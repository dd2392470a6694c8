"""Forecasts on a grid that goes around the globe, where what leaves on one side comes in on the other."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foreframe.data.fields.grids import Grid
from foreframe.utils.clip import Clip

_MARGIN = 32  # Columns on each side: about as far as the general model looks.


def wrapped(forecaster: Callable[..., np.ndarray], grid: Grid | None, fit: str) -> Callable[..., np.ndarray]:
    """The forecaster, shown the far side of the seam if there is one. Only a run on patches takes the wider maps."""
    if not (grid and grid.wraps and fit == "patch"):
        return forecaster

    def widened(maps: Any) -> Any:
        return None if maps is None else np.pad(maps, [(0, 0)] * 3 + [(_MARGIN, _MARGIN), (0, 0)], mode="wrap")

    def forecast(clip: Clip, numbers: Sequence[int], **drawing: int) -> np.ndarray:
        wide = clip._replace(frames=widened(clip.frames), mask=widened(clip.mask), maps=widened(clip.maps))
        return forecaster(wide, numbers, **drawing)[..., _MARGIN:-_MARGIN, :]

    return forecast
