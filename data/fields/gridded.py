"""Reads gridded fields from any `Container`: one file, or many with one or more times each, on one grid or several."""

import collections
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.dataset import Dataset
from foreframe.data.fields import channels, variables
from foreframe.data.fields.channels import VERSIONS, Channels
from foreframe.data.fields.containers import Container
from foreframe.data.fields.dating import assign_dates, check_times
from foreframe.data.fields.grids import Grid
from foreframe.data.fields.recordings import common_units, records_of, step_of
from foreframe.data.fields.records import Contents, RecordReader
from foreframe.data.fields.variables import Variable
from foreframe.data.files import progress
from foreframe.data.files.cache import cached_json
from foreframe.data.files.survey import Survey, natural
from foreframe.data.options import DataOptions
from foreframe.data.times import time_steps
from foreframe.data.values import encodings, offsets
from foreframe.utils.errors import UserError


def read(survey: Survey, files: list[Path], container: Container, options: DataOptions) -> Dataset:
    """A channel for each variable of --key at each value of --level. A gap in time, or a new grid, ends a sequence."""
    if not files:
        raise UserError(f"{survey.path} holds no {container.noun} files.")
    reader = RecordReader(container, options)
    contents = dict(zip(files, progress.in_parallel(functools.partial(_variables, reader), files), strict=True))
    picked = channels.pick(offered := _first_of_each(contents), options, where=survey.path, every=container.bands)
    contents = _only(contents, picked.names)
    timeless = [one.name for one in picked.inputs if _is_static(contents, one.name)]
    static, contents = _only(contents, timeless), _only(contents, [n for n in picked.names if n not in timeless])
    for name in (name for name in picked.names if name not in timeless):
        assign_dates(contents, name, numbered=container.bands)
    first = _first_of_each(contents)[picked.names[0]]
    check_times(contents, first)
    if picked.cycles and not first.calendar:
        raise UserError(f"--inputs={picked.cycles[0]} needs dates, and {survey.path} has none.")

    records = records_of(contents, static, picked, survey, container.record)
    targets, changes, notes = common_units(records)
    parts = [part for record in records for part in reader.parts(record, picked, changes)]
    grids = [part.grid for part in parts if part.grid]
    facts = grids[0].facts() | {
        "calendar": first.calendar,
        "units": [targets[one.name].units for one in picked.predicted],
        "meanings": [targets[one.name].meaning for one in picked.predicted],
    }
    if first.times and not first.calendar:
        facts["time_unit"] = first.time_unit
    if picked.inputs or picked.cycles:
        facts["inputs"] = {one.label: targets[one.name].units for one in picked.inputs}
        facts["cycles"] = picked.cycles
    sample = parts[0].read(0, np.arange(1)).frames
    known = sample[np.isfinite(sample)]
    notes += encodings.undeclared_code(known.min(initial=0), known.max(initial=0), name=next(iter(contents)))
    if any(one.levels.get(VERSIONS) and offered[one.name].sizes[VERSIONS] > 1 for one in picked.predicted):
        notes.append(f"Warning: the times of the other {VERSIONS} are empty in this one. Without --level they merge.")
    dataset = Dataset(
        parts=parts,
        kind="field",
        masked=True,
        size=(min(grid.size[0] for grid in grids), min(grid.size[1] for grid in grids)),
        labels=[one.label for one in picked.predicted],
        notes=notes,
        details=_details(offered, picked, sorted({step_of(record.contents) for record in records}), facts, grids),
        grid=facts,
    )
    return offsets.narrowed(dataset)


def _variables(reader: RecordReader, path: Path) -> dict[str, Variable]:
    options, find = reader.options, functools.partial(variables.variables_of, path, reader.container, reader.options)
    if path.is_dir():
        return find()
    recipe = ["variables and grids", reader.container.noun, options.axes, options.key, options.inputs]
    return {name: Variable(*facts) for name, facts in cached_json([path], recipe, find, options).items()}


def _first_of_each(contents: Contents) -> dict[str, Variable]:
    """A variable's metadata comes from the first file that has it."""
    found = {name: variable for own in reversed(contents.values()) for name, variable in own.items()}
    return {name: found[name] for name in sorted(found, key=lambda name: natural(Path(name)))}


def _only(contents: Contents, names: list[str]) -> Contents:
    kept = {path: {name: own[name] for name in names if name in own} for path, own in contents.items()}
    return {path: own for path, own in kept.items() if own}


def _is_static(contents: Contents, name: str) -> bool:
    """Whether no grid has more than one map of it, such as orography, or else it has no time at all."""
    found = [own[name] for own in contents.values() if name in own]
    maps = collections.Counter(str(one.grid) for one in found for _ in one.steps)
    return max(maps.values(), default=0) == 1 or all(not one.times and not one.dimension("T") for one in found)


def _details(
    offered: Iterable[str], picked: Channels, steps: list[float], facts: Mapping[str, Any], grids: list[Grid]
) -> list[str]:
    used = [
        f"{one.label} ({unit or 'no stated units'})" for one, unit in zip(picked.predicted, facts["units"], strict=True)
    ]
    lines = [f"Variables: {', '.join(used)}"]
    if inputs := [*(one.label for one in picked.inputs), *picked.cycles]:
        lines.append(f"Inputs: {', '.join(inputs)}")
    if others := [name for name in offered if name not in picked.names]:
        lines.append(f"Left out: {', '.join(others)}")
    paces = ", ".join(dict.fromkeys(time_steps.describe_step(s) if facts["calendar"] else f"{s:g}" for s in steps))
    lines.append(f"Time step: {paces}" + (f", {facts['calendar']} calendar" if facts["calendar"] else ""))
    described = list(dict.fromkeys(filter(None, map(_described, grids))))
    return lines + described[:8] + [f"And {len(described) - 8} more grids"] * (len(described) > 8)


def _described(grid: Grid) -> str:
    spans = [f"{a['dimension']} {a['values'][0]:g} to {a['values'][-1]:g} {a['units']}" for a in grid.axes.values()]
    spans += [" and ".join(grid.places) + " in two dimensions"] * bool(grid.places)
    spans += [str(grid.projection["grid_mapping_name"])] if "grid_mapping_name" in grid.projection else []
    return f"Grid: {', '.join(span.strip() for span in spans)}" if spans else ""
