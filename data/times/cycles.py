"""The time of day and of year, as maps that a model can read."""

from collections.abc import Sequence

import numpy as np

from foreframe.data.times.time_steps import DAY

CYCLES = ("time_of_day", "time_of_year")
_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


def cycle_maps(
    names: Sequence[str], times: np.ndarray, calendar: str | None, size: Sequence[int], longitudes: np.ndarray | None
) -> np.ndarray:
    """[T,H,W,2*len(names)]: the sine and cosine of each phase, at seconds since 1970.

    With `longitudes` [W], the time of day is that of the sun in each column.
    """
    days = np.asarray(times, "float64")[:, None] / DAY
    phases = {
        "time_of_day": days + (0 if longitudes is None else longitudes / 360),
        "time_of_year": days / _DAYS_IN_YEAR.get(str(calendar), 365.2425),
    }
    maps = np.empty((len(times), *size, 2 * len(names)), "float32")
    for number, name in enumerate(names):
        angle = 2 * np.pi * (phases[name] % 1)[:, None]
        maps[..., 2 * number], maps[..., 2 * number + 1] = np.sin(angle), np.cos(angle)
    return maps
