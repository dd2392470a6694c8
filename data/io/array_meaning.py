"""What an array's axes and values mean: as a flag states, or as inferred when only one reading fits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.io.array_files import chunks
from foreframe.utils.errors import UserError
from foreframe.utils.options import numbers

_MOST_COLOURS = 4
PHYSICAL = "physical"


def axes_of(array: Any, stated: str | None, *, name: str, dataset: str | None) -> str:
    """A letter for each axis: N sequences, T time, H and W, C channels; D is C of a series."""
    shape, rank = tuple(array.shape), len(array.shape)
    if stated:
        axes = stated.upper().replace("B", "N")
        if len(axes) != rank or set(axes) - set("NC") not in map(set, ("THW", "TD", "T")) or len(set(axes)) < rank:
            raise UserError(f"--axes={stated} does not describe {name}, of shape {shape}. Try NTHWC, TNHW or NTD.")
        return axes.replace("C", "D") if "H" not in axes and "D" not in axes else axes
    if not 1 <= rank <= (3 if dataset == "series" else 5):
        raise UserError(f"{name} has the wrong shape, {shape}: clips are [N,T,H,W,C] and series [N,T,D].")
    if rank < 3 or dataset == "series":
        return ("T", "TD", "NTD")[rank - 1]
    if rank == 3:
        readings = ["THW"] if array.dtype.itemsize == 1 else ["THW", "NTD"]
    else:
        lead = "NT"[5 - rank :]
        # An axis this short is too small for a side of a picture.
        channels_last, channels_first = shape[-1] <= _MOST_COLOURS, shape[-3] <= _MOST_COLOURS
        if channels_last:
            readings = [f"{lead}HWC"]
        elif rank == 4:
            readings = ["TCHW"] if channels_first else []
            if shape[1] > 1:
                readings += ["NTHW", "TNHW"]
        elif channels_first:
            readings = [f"{lead}CHW"]
        else:
            readings = [f"{lead}HWC", f"{lead}CHW"]
    if len(readings) > 1:
        raise UserError(f"The axes of {name}, of shape {shape}, are ambiguous. Pass --axes={' or '.join(readings)}.")
    return readings[0]


class Extent(NamedTuple):
    """The range of an array's finite values, and whether it has others (`gaps`)."""

    low: float
    high: float
    gaps: bool


def extent_of(array: Any) -> Extent:
    """The smallest and largest finite value, and whether any is not finite."""
    low, high, gaps = np.inf, -np.inf, False
    for chunk in chunks(array):
        if chunk.dtype.kind == "f" and not (finite := np.isfinite(chunk)).all():
            chunk, gaps = chunk[finite], True
        if chunk.size:
            low, high = min(low, float(chunk.min())), max(high, float(chunk.max()))
    return Extent(low, high, gaps)


def value_range_of(dtypes: Sequence[np.dtype], extent: Extent, stated: str | None, *, name: object) -> str:
    """`physical`, or the values of black and white as `low,high`."""
    low, high = extent.low, extent.high
    if low > high:
        raise UserError(f"Every value in {name} is NaN or infinite.")
    if max(-low, high) > float(np.finfo("float32").max):
        raise UserError(f"{name} has values from {low:g} to {high:g}, beyond what float32 holds.")
    if stated == PHYSICAL:
        return stated
    if stated:
        limits = numbers(stated, flag="value_range")
        if len(limits) != 2 or limits[0] >= limits[1]:
            raise UserError(f"--value_range takes LOW,HIGH or {PHYSICAL}, got {stated!r}.")
        if low < limits[0] or high > limits[1]:
            raise UserError(f"{name} has values from {low:g} to {high:g}, outside the range {stated}.")
        return stated
    if all(dtype == np.uint8 for dtype in dtypes):
        if high == 1:
            raise UserError(f"{name} is uint8 with only 0 and 1. Pass --value_range=0,1 or --value_range=0,255.")
        return "0,255"
    if high > 1 and any(dtype == np.uint8 for dtype in dtypes):
        raise UserError(f"{name} mixes uint8 arrays with others. Save them alike, or pass --value_range.")
    return "0,1" if low >= 0 and high <= 1 else PHYSICAL
