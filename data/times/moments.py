"""The dates that flags give, on the clock of some data."""

import datetime
import re

from foreframe.data.times.time_steps import EPOCH
from foreframe.utils.errors import UserError

_DAY = re.compile(r"^(\d{4})-?(\d\d)-?(\d\d)(.*)", re.ASCII)


def seconds_of(text: str, *, flag: str, calendar: str | None, zone: str | None) -> float:
    """An ISO 8601 date as seconds since `EPOCH`, as `Part.clock` counts. Without an offset, it is in `zone`."""
    import cftime
    import pandas

    try:
        # The day is read apart from the time, since other calendars have a 30 February.
        ((year, month, day, rest),) = _DAY.findall(text.strip())
        clock = datetime.datetime.fromisoformat(f"2000-01-01{'T' * rest.isdecimal()}{rest}")
        parts = int(year), int(month), int(day), clock.hour, clock.minute, clock.second, clock.microsecond
        written = float(cftime.date2num(cftime.datetime(*parts, calendar=calendar or "standard"), EPOCH))
    except ValueError:
        raise UserError(f"--{flag} must be a date such as 2021-07-04 or 2021-07-04T16:00, got {text!r}.") from None
    if (offset := clock.utcoffset()) is None and zone not in (None, "UTC"):
        local = pandas.Timestamp(written, unit="s").tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        offset = local.utcoffset()
    elif offset is not None and zone is None:
        raise UserError(f"--{flag}={text} has an offset from UTC, and the data states no time zone. Leave it out.")
    return written - (offset.total_seconds() if offset else 0)
