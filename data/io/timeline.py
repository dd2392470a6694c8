"""Ordering time-stamped frames into sequences."""

from collections.abc import Sequence

import numpy as np

from foreframe.utils.errors import UserError

EPOCH = "seconds since 1970-01-01"
_GAP, _LONG_PAUSE = 1.5, 10.0  # In usual steps.
_MOST_UNUSUAL = 0.35
_DAY = 86_400
_UNITS = {"day": _DAY, "hour": 3600, "minute": 60}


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


def cut_at_gaps(times: np.ndarray, *, lenient: bool = False) -> list[np.ndarray]:
    """The indices of rising times, cut wherever a step is over one and a half times the usual one.

    That passes months of any length and clocks that jitter. If `lenient`, times that keep to no step at all, as
    `is_uneven` tells, are cut only at very long pauses.
    """
    steps = np.diff(times)
    factor = _LONG_PAUSE if lenient and is_uneven(times) else _GAP
    return np.split(np.arange(len(times)), np.flatnonzero(steps > factor * usual_step(times)) + 1)


def usual_step(times: np.ndarray) -> float:
    """The median step of rising times, or 1 if there is none."""
    return float(np.quantile(np.diff(times), 0.5, method="lower")) if len(times) > 1 else 1.0


def is_uneven(times: np.ndarray) -> bool:
    """Whether so many steps are unusual that they cannot be gaps in a regular record."""
    ratios = np.diff(times) / usual_step(times)
    return len(times) > 5 and float(np.mean((ratios > _GAP) | (ratios < 1 / _GAP))) > _MOST_UNUSUAL


def describe_step(seconds: float) -> str:
    """Such as `10 minutes` or `1 month`."""
    if 28 <= seconds / _DAY <= 31 or 360 <= seconds / _DAY <= 366:
        return "1 month" if seconds / _DAY <= 31 else "1 year"
    name, size = next(((name, size) for name, size in _UNITS.items() if seconds >= size), ("second", 1))
    return f"{seconds / size:.4g} {name}{'' if seconds == size else 's'}"


def as_text(times: np.ndarray, calendar: str | None) -> list[str]:
    """Such as `2020-10-31 04:10`, from datetime64 or from seconds since `EPOCH`. Plain numbers give nothing."""
    if times.dtype.kind == "M":
        texts = np.datetime_as_string(times, "s").tolist()
    elif calendar:
        import cftime

        texts = [date.isoformat(timespec="seconds") for date in cftime.num2date(times, EPOCH, calendar)]
    else:
        return []
    return [text.replace("T", " ").removesuffix(":00") for text in texts]


def following(times: np.ndarray, count: int, calendar: str | None = None) -> np.ndarray:
    """The `count` times after these, at their pace.

    With a CF `calendar`, times are seconds since `EPOCH`, and the result is datetime64 or, where that cannot hold
    the calendar, ISO text. Monthly and yearly steps keep their day of the month, and working days skip weekends.
    """
    leads = np.arange(1, count + 1)
    later = times[-1] + (times[-1] - times[-2]) * leads
    if calendar is None:
        return later
    days = (times // _DAY).astype("int64").astype("datetime64[D]")
    if len(times) > 5 and usual_step(times) == _DAY and np.is_busday(days).all():
        return np.busday_offset(days[-1], leads) + np.timedelta64(int(times[-1] % _DAY), "s")
    import cftime

    before, last = cftime.num2date(times[-2:], EPOCH, calendar)
    months = 12 * (last.year - before.year) + last.month - before.month
    dates = cftime.num2date(later, EPOCH, calendar)
    if months and abs(times[-1] - times[-2] - months * 30.4 * _DAY) < (2.5 + 0.45 * months) * _DAY:
        at_month_end = last.day == last.daysinmonth and before.day == before.daysinmonth
        firsts = [divmod(12 * last.year + last.month - 1 + months * lead, 12) for lead in leads.tolist()]
        dates = [last.replace(year=year, month=month + 1, day=1) for year, month in firsts]
        dates = [date.replace(day=min(31 if at_month_end else last.day, date.daysinmonth)) for date in dates]
    text = np.array([date.isoformat() for date in dates])
    return text.astype("datetime64[s]") if last.calendar in ("standard", "proleptic_gregorian") else text
