"""Ordering time-stamped frames into sequences."""

from collections.abc import Sequence

import numpy as np

from foreframe.utils.errors import UserError


def unbroken_runs(stamps: Sequence[np.ndarray], *, where: object) -> list[list[np.ndarray]]:
    """For each array of times, its indices in order of time, cut wherever a frame is missing.

    One step is the shortest interval found anywhere, so the unit of the times does not matter.
    """
    orders = [np.argsort(times, kind="stable") for times in stamps]
    gaps = [np.diff(times[order]) for times, order in zip(stamps, orders, strict=True)]
    step = min((gap.min() for gap in gaps if len(gap)), default=1)
    if step == 0:
        raise UserError(f"{where} holds two frames for the same place and time.")
    return [np.split(order, np.flatnonzero(gap > step) + 1) for order, gap in zip(orders, gaps, strict=True)]
