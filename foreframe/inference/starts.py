"""Where in an input the forecasts begin: at the end of each record, or where --start says."""

import re
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from foreframe.data.dataset import Dataset, Part
from foreframe.data.sequences import seconds_on
from foreframe.data.times.moments import seconds_of
from foreframe.data.times.time_steps import as_text, usual_step
from foreframe.data.video.decoding import frame_rate
from foreframe.utils.errors import UserError

_COUNT = re.compile(r"(-?\d{1,7})|(\d{1,12}(?:\.\d+)?)s", re.ASCII)  # Eight digits are a date.
_JITTER = 0.25  # The share of a step by which a frame's time may differ from the date that names it.


class Start(NamedTuple):
    """Where one forecast begins."""

    part: Part
    sequence: int  # Its number in the part.
    record: int  # Forecasts of one record share it, and so their noise.
    before: int | None = None  # The frames of the sequence before the forecast. Unset, as many as there can be.


def is_hindcast(start: str | None) -> bool:
    """Whether --start gives a period."""
    return ".." in (start or "")


def starts_of(dataset: Dataset, start: str | None, every: int | None) -> list[Start]:
    """In the order of the records, and then of time."""
    if every and not is_hindcast(start):
        raise UserError("--every needs a period, such as --start=2021-07-04T16:00..2021-07-04T18:00.")
    ends = [(part, index) for part in dataset.parts for index in part.newest()]
    if not start or (match := _COUNT.fullmatch(start)):
        return [
            Start(part, index, record, _counted(match, part, index) if start and match else None)
            for record, (part, index) in enumerate(ends)
        ]
    if not start[:4].isdecimal() or len(start) < 8:
        raise UserError(f"--start must be a number of frames, seconds as in 1.5s, or a date, got {start!r}.")
    found, spans, calendar = [], [], dataset.grid.get("calendar")
    for record, (part, newest) in enumerate(ends):
        group = part.groups.get(newest)
        pieces = [n for n in range(len(part.lengths)) if part.groups.get(n) == group] if part.continuous else [newest]
        clocks = [seconds_on(dataset, part, index) for index in pieces]
        if any(clock is None for clock in clocks):
            raise UserError(f"{part.name} has no dates, so give --start in frames.")
        times = np.concatenate([clock for clock in clocks if clock is not None])
        first, _, last = start.partition("..")
        low, high = (
            seconds_of(text, flag="start", calendar=calendar, zone=part.zone)
            for text in (first, last if is_hindcast(start) else first)
        )
        step = usual_step(times) if len(times) > 1 else 0
        chosen = (low - _JITTER * step <= times) & (times <= high + _JITTER * step)
        if every and step and chosen.any():
            chosen &= np.round((times - times[chosen][0]) / step) % every == 0
        places = [(index, frame) for index in pieces for frame in range(part.lengths[index])]
        found += [Start(part, places[n][0], record, places[n][1] + 1) for n in np.flatnonzero(chosen)]
        spans += [times.min(), times.max()]
    if not found:
        earliest, latest = as_text(np.array([min(spans), max(spans)]), calendar or "standard")
        raise UserError(f"No frame is dated --start={start}. The input runs from {earliest} to {latest}.")
    return found


def _counted(match: re.Match[str], part: Part, index: int) -> int:
    if match[1]:
        return int(match[1]) + (int(part.lengths[index]) if match[1].startswith("-") else 0)
    if not (rate := part.file and frame_rate(part.file)):
        raise UserError(f"{part.name} states no frame rate, so give --start in frames.")
    return round(Fraction(match[2]) * rate)
