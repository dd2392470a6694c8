"""Converts between equivalent units, and between amounts of water and their rates."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.dataset import Dataset, Excerpt

_PLAIN = re.compile(r"([A-Za-z_°%]+(\^?-?\d)?[ ./*]*){1,6}")  # Pint would work out any arithmetic in a unit.
_CELSIUS = re.compile(r"(deg(rees?)?[ _]?)?C(elsius)?|celsius")
_WATER = ("mm", "kg m-2")


class Quantity(NamedTuple):
    """What a variable's numbers count."""

    units: str
    period: float | None = None  # Of an accumulation, in seconds, if it is stated.
    step: float | None = None  # The time between two maps, which stands in for a period that is needed but not stated.


class Conversion(NamedTuple):
    """A value becomes `scale * value + offset`."""

    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values if self == SAME else self.scale * values.astype("float64") + self.offset


SAME = Conversion()


def conversion(given: Quantity, wanted: Quantity) -> Conversion | None:
    """None if the two cannot be converted. Where either states no units, they are taken to be the same."""
    lengthening = wanted.period / given.period if given.period and wanted.period else 1.0
    if given.units == wanted.units or not (given.units and wanted.units):
        return Conversion(lengthening)
    ours, theirs = _parsed(given.units), _parsed(wanted.units)
    if ours is None or theirs is None:
        return None
    registry = _registry()
    if ours.is_compatible_with(theirs):
        zero, one = (registry.Quantity(value, ours).to(theirs).magnitude for value in (0.0, 1.0))
        return Conversion(_rounded((one - zero) * lengthening), _rounded(zero))
    amounts = []
    for unit, quantity in ((ours, given), (theirs, wanted)):
        if (water := _as_water(unit)) is None:
            return None
        amounts.append((*water, quantity.period or quantity.step))
    (size, is_rate, period), (wanted_size, wants_rate, wanted_period) = amounts
    if is_rate == wants_rate:
        return Conversion(_rounded(size / wanted_size * lengthening))
    if not (seconds := period if wants_rate else wanted_period):
        return None
    return Conversion(_rounded(size / wanted_size * (1 / seconds if wants_rate else seconds)))


def is_rate(units: str) -> bool:
    """Whether it is water over time, such as mm/h or kg m-2 s-1."""
    unit = _parsed(units)
    return bool(unit is not None and (water := _as_water(unit)) and water[1])


def note(name: object, given: Quantity, wanted: Quantity, change: Conversion) -> str:
    """Says what was converted, and what was assumed for it."""
    amount = wanted if is_rate(given.units) else given
    assumed = is_rate(given.units) != is_rate(wanted.units) and not amount.period
    said = f"Converted {name} from {given.units} to {wanted.units}, by a factor of {change.scale:.6g}."
    return said + " No period of accumulation is stated, so it is taken to be the time step." * assumed


def converted(dataset: Dataset, changes: Sequence[Conversion]) -> Dataset:
    """The dataset with a conversion applied to each channel. Its frames are then float64, without an offset."""
    scales, shifts = np.array(changes).T
    shifts = shifts + scales * np.array(dataset.grid.get("offset", 0.0))

    def converting(read: Callable[..., Excerpt]) -> Callable[..., Excerpt]:
        return lambda *where: (excerpt := read(*where))._replace(frames=scales * excerpt.frames + shifts)

    parts = [
        dataclasses.replace(part, read=converting(part.read), window=part.window and converting(part.window))
        for part in dataset.parts
    ]
    return dataclasses.replace(dataset, parts=parts, grid={k: v for k, v in dataset.grid.items() if k != "offset"})


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@functools.lru_cache(64)
def _parsed(text: str) -> Any:
    """A unit as CF, GRIB or people write it, or None."""
    import pint

    text = "degC" if _CELSIUS.fullmatch(text) else text.replace("**", "").replace(" of water equivalent", "")
    if len(text) > 30 or not _PLAIN.fullmatch(text):
        return None
    try:
        return _registry().parse_units(re.sub(r"\^?(-?\d)", r"**\1", text.replace(".", " ")))
    except (pint.PintError, ValueError, TypeError, AssertionError):
        return None


def _as_water(unit: Any) -> tuple[float, bool] | None:
    """Its size in millimetres, or in millimetres a second, and whether it is the latter. 1 kg m-2 is 1 mm deep."""
    for amount, per_second in itertools.product(_WATER, (False, True)):
        if unit.is_compatible_with(standard := _parsed(amount + " s-1" * per_second)):
            return _registry().Quantity(1.0, unit).to(standard).magnitude, per_second
    return None


def _rounded(value: float) -> float:
    """Without the rounding errors of the conversion, so that 1 stays 1."""
    return float(f"{value:.12g}")
