"""Gives the maps of gridded files their times, where the files leave that to their names."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from foreframe.data.dataset import check_frame
from foreframe.data.fields import variables
from foreframe.data.fields.recordings import grouped
from foreframe.data.fields.records import Contents
from foreframe.data.fields.variables import Variable
from foreframe.data.times.frame_names import order_frames, times_in_names
from foreframe.utils.errors import UserError


def assign_dates(contents: Contents, name: str, *, numbered: bool) -> None:
    """Gives a variable dates, from its numeric times or, if each file is one map without a time, from the names."""
    paths = [path for path in contents if name in contents[path]]
    found = variables.with_dates([contents[path][name] for path in paths])
    if all(one.size("T") == 1 and not one.calendar and one.times == found[0].times for one in found):
        times = dict(zip(paths, named.tolist(), strict=True)) if (named := _times_in_names(paths)) is not None else {}
        if times or numbered:
            calendar, times = "standard" if times else None, times or _numbers_in_names(paths)
            paths = [path for path in paths if path in times]
            found = [contents[path][name]._replace(times=[times[path]], calendar=calendar) for path in paths]
    for path, variable in zip(paths, found, strict=True):
        contents[path][name] = variable


def _by_folder(paths: Iterable[Path]) -> list[list[Path]]:
    return list(grouped(paths, lambda path: path.parent).values())


def _times_in_names(paths: list[Path]) -> np.ndarray | None:
    """Each folder may name its files in its own way, and repeat the others' times."""
    if (times := times_in_names(paths)) is not None or len(folders := _by_folder(paths)) == 1:
        return times
    dated: dict[Path, float] = {}
    for own in folders:
        if (times := times_in_names(own)) is None:
            return None
        dated |= zip(own, times.tolist(), strict=True)
    return np.array([dated[path] for path in paths])


def _numbers_in_names(paths: list[Path]) -> dict[Path, float]:
    """Times that count the files as frames are ordered, with a hole after each sequence."""
    times: dict[Path, float] = {}
    sequences = (sequence for own in _by_folder(paths) for sequence in order_frames(own).sequences)
    for holes, sequence in enumerate(sequences):
        times |= {path: float(time) for time, path in enumerate(sequence, len(times) + 2 * holes)}
    return times


def check_times(contents: Contents, first: Variable) -> None:
    """Refuses a variable that has no times, or another calendar than the `first`."""

    def calendar(variable: Variable) -> str | None:
        return variable.calendar and variable.calendar.replace("proleptic_gregorian", "standard")

    for path, own in contents.items():
        for name, variable in own.items():
            check_frame(path, variable.size("Y"), variable.size("X"))
            if not variable.size("T"):
                raise UserError(f"{name} in {path} is empty: it has no times.")
            if variable.times is None and not variable.dimension("T"):
                raise UserError(f"{name} in {path} has no time: no dimension or variable is named or marked as one.")
            if calendar(variable) != calendar(first):
                raise UserError(
                    f"{name} in {path} has the calendar {calendar(variable)}, and others {calendar(first)}. "
                    "Pick with --include or --key."
                )
