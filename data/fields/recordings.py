"""Sorts gridded files into recordings, each on one grid, and finds the units that all are brought to."""

import collections
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.fields.channels import Channels
from foreframe.data.fields.records import Contents, Record
from foreframe.data.fields.variables import Variable
from foreframe.data.files.survey import Survey
from foreframe.data.times import time_steps
from foreframe.data.values import units
from foreframe.utils.errors import UserError


def grouped(paths: Iterable[Path], key: Callable[[Path], Any]) -> dict[Any, list[Path]]:
    """The paths under each key, in their order."""
    found = collections.defaultdict(list)
    for path in paths:
        found[key(path)].append(path)
    return found


def records_of(contents: Contents, static: Contents, picked: Channels, survey: Survey, usual_name: str) -> list[Record]:
    """Groups the files by their grid, and then into recordings."""
    splits, grids, records = survey.splits(list(contents)), _by_grid(contents), []
    for paths in grids:
        own, grid = {path: contents[path] for path in paths}, next(iter(contents[paths[0]].values())).grid
        fitting = {
            path: found for path, found in static.items() if all(_fits(one.grid, grid) for one in found.values())
        }
        present = {name for found in (*own.values(), *fitting.values()) for name in found}
        if lacking := [name for name in picked.names if name not in present]:
            raise UserError(f"No file has {lacking[0]} on the grid of {paths[0]}. Regrid it, or pick with --include.")
        for name, files in _recordings(own, splits, survey, usual_name).items():
            # A recording's own file of a static map comes before any other.
            nearest = sorted(fitting, key=lambda path: (path in files, path.parent == files[0].parent))
            found = {path: own[path] for path in files}
            if not any(picked.names[0] in one for one in found.values()):
                raise UserError(f"The variables {', '.join(picked.names)} have no time in common.")
            title = survey.name(files[0]) if len(grids) > 1 else name
            records.append(Record(title, splits[files[0]], found, {path: fitting[path] for path in nearest}))
    return records


def _fits(grid: list[Any], other: list[Any]) -> bool:
    """A file that states no projection fits any."""
    return grid[0] == other[0] and (grid[1] == other[1] or not (grid[1] and other[1]))


def _by_grid(contents: Contents) -> list[list[Path]]:
    grids: dict[Path, list[Any]] = {}
    for path, own in contents.items():
        (name, variable), *others = own.items()
        if odd := [other for other, one in others if not _fits(one.grid, variable.grid)]:
            raise UserError(
                f"{name} and {odd[0]} in {path} differ in size or coordinates. Regrid one, or pick with --key."
            )
        grids[path] = [*variable.grid, variable.size("N")]
    stated = {str(grid[0]): grid[1] for grid in reversed(grids.values()) if grid[1]}

    def key(path: Path) -> str:
        cells, projection, members = grids[path]
        return str((cells, projection or stated.get(str(cells)), members))

    return list(grouped(contents, key).values())


def _recordings(
    contents: Contents, splits: Mapping[Path, str | None], survey: Survey, usual_name: str
) -> dict[str, list[Path]]:
    """Where times repeat, each folder is a recording, such as a site, or else each file is."""

    def repeated(paths: list[Path]) -> tuple[Path, Path] | None:
        seen: dict[tuple[str, float], Path] = {}
        for path in paths:
            for name, variable in contents[path].items():
                for time in variable.steps:
                    if (name, time) in seen:
                        return seen[name, time], path
                    seen[name, time] = path
        return None

    groupings: list[Callable[[Path], str]] = [lambda path: splits[path] or usual_name]
    groupings.append(lambda path: f"{splits[path] or ''} {survey.name(path.parent)}".strip())
    # Runs of a simulation all begin at the same time.
    every = [variable for own in contents.values() for variable in own.values()]
    if len({variable.steps[0] for variable in every}) == 1 and min(variable.size("T") for variable in every) > 1:
        groupings.append(survey.name)
    for grouping in groupings:
        if not (twice := next(filter(None, map(repeated, grouped(contents, grouping).values())), None)):
            return grouped(contents, grouping)
    files = " and ".join(dict.fromkeys(map(str, twice or ())))
    raise UserError(f"One time comes twice, in {files}. Remove the repeat, or pick files with --include.")


def step_of(contents: Contents) -> float:
    """The usual time between the maps of one record."""
    return time_steps.usual_step(
        np.unique([time for own in contents.values() for one in own.values() for time in one.steps])
    )


def common_units(
    records: list[Record],
) -> tuple[dict[str, Variable], dict[tuple[Path, str], units.Conversion], list[str]]:
    """The variable whose units all files of each name are brought to, the conversions that do so, and notes on them.

    That is the first, unless it is an accumulation and another is a rate.
    """
    found = collections.defaultdict(list)
    for record in records:
        step = step_of(record.contents)
        for path, own in [*record.contents.items(), *record.static.items()]:
            for name, one in own.items():
                found[name].append(
                    (path, one, units.Quantity(one.units, one.accumulation, step if one.calendar else None))
                )
    targets, changes, notes = {}, {}, dict[Any, str]()
    for name, files in found.items():
        is_mixed = len({one.units for _, one, _ in files}) > 1
        _, targets[name], wanted = next((row for row in files if is_mixed and units.is_rate(row[1].units)), files[0])
        periods: dict[Path, float] = {}
        for path, _, given in files:
            if given.period and periods.setdefault(path.parent, given.period) != given.period:
                raise UserError(
                    f"{name} in {path} accumulates over another period than in the files beside it, as running totals "
                    "do. Save the steps, or pick files with --include."
                )
            if (change := units.conversion(given, wanted)) is None:
                raise UserError(
                    f"{name} in {path} has the units {given.units}, and others {wanted.units}. "
                    "Pick with --include or --key."
                )
            if change != units.SAME:
                changes[path, name] = change
                notes.setdefault((name, change), units.note(f"{name} in files like {path}", given, wanted, change))
    return targets, changes, list(notes.values())
