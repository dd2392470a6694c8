"""Brings physical values to the units and the grid spacing that a run was trained on, or refuses them."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foreframe.data.clips import measures
from foreframe.data.clips.measures import SAME, Measure
from foreframe.data.dataset import Dataset, Part
from foreframe.data.fields.grids import Grid
from foreframe.data.times.time_steps import SECONDS
from foreframe.data.values import offsets, units
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError


def fitted(config: Config, dataset: Dataset, data: object, *, any_spacing: bool) -> Dataset:
    """The data in the run's units, offset and grid spacing. Refuses a grid that runs the other way."""
    ours = config.grid
    for label, given in dataset.grid.get("inputs", {}).items():
        if units.conversion(units.Quantity(given), units.Quantity(ours.get("inputs", {}).get(label, ""))) != units.SAME:
            raise UserError(f"{label} of {data} is in {given}, and the run was trained on {ours['inputs'][label]}.")
    trained = Grid(size=(0, 0), axes={} if ours.get("any_direction") else ours.get("axes", {}))
    for grid, side in itertools.product((part.grid for part in dataset.parts if part.grid), (0, 1)):
        if grid.key(side) and grid.key(side) == trained.key(side) and grid.rises(side) != trained.rises(side):
            raise UserError(f"{grid.key(side)} of {data} runs the other way than in training. Reverse that axis.")
    dataset = offsets.relative_to(_in_units(config, dataset, data), ours)
    if any_spacing:
        return dataset
    notes: dict[str, None] = {}
    parts = [_at_spacing(config, part, data, notes) for part in dataset.parts]
    return dataclasses.replace(dataset, parts=parts, notes=[*dataset.notes, *notes])


def quantities(grid: Mapping[str, Any], step: float | None) -> list[units.Quantity]:
    """What each channel of a `Dataset.grid` counts. `step` is the seconds between its frames, if known."""
    meanings = grid.get("meanings") or [{}] * len(grid.get("units", []))
    return [
        units.Quantity(unit, meaning.get("period") if meaning.get("method") == "sum" else None, step)
        for unit, meaning in zip(grid.get("units", []), meanings, strict=True)
    ]


def seconds_between(dataset: Dataset) -> float | None:
    """The time step of its longest sequence, if it has dates."""
    part = max(dataset.parts, key=lambda part: max(part.lengths))
    step = measures.step_of(dataset, part, int(np.argmax(part.lengths)))
    return step.size if step and step.unit == SECONDS else None


def _in_units(config: Config, dataset: Dataset, data: object) -> Dataset:
    ours = config.grid
    step = ours["step"] / config.settings.data.stride if ours.get("step_unit") == SECONDS else None
    wanted = quantities(ours, step)
    if not wanted or len(wanted) != len(dataset.grid.get("units", [])):
        return dataset
    changes = []
    for label, given, trained in zip(
        dataset.labels, quantities(dataset.grid, seconds_between(dataset)), wanted, strict=True
    ):
        if (change := units.conversion(given, trained)) is None:
            raise UserError(f"{label} of {data} is in {given.units}, and the run was trained on {trained.units}.")
        changes.append(change)
        if change != units.SAME:
            dataset.notes.append(units.note(f"{label} of {data}", given, trained, change))
    if all(change == units.SAME for change in changes):
        return dataset
    dataset = units.converted(dataset, changes)
    return dataclasses.replace(dataset, grid=dataset.grid | {"units": ours["units"], "meanings": ours.get("meanings")})


def _at_spacing(config: Config, part: Part, data: object, notes: dict[str, None]) -> Part:
    fit, stored = config.settings.data.fit, [config.grid.get("spacing", []), *config.grid.get("other_spacings", [])]
    given = measures.spacing_of(part.grid, config.layout, fit) or []
    known = [[Measure(*one) for one in spacing] for spacing in stored]
    known = [spacing for spacing in known if spacing and [one.unit for one in spacing] == [one.unit for one in given]]
    if not known:
        return part

    def described(spacing: Sequence[Measure]) -> str:
        return f"{spacing[0].size:.4g} by {spacing[1].size:.4g} {spacing[1].unit}".strip()

    for trained in sorted(known):
        ratios = np.array([ours.size / theirs.size for ours, theirs in zip(trained, given, strict=True)])
        every = np.maximum(ratios.round(), 1) if fit == "patch" else np.ones(2)
        if np.abs(np.log(ratios / every)).max() <= np.log(SAME):
            if (every == 1).all():
                return part
            notes[f"The grid of {data} is thinned from {described(given)} to the run's {described(trained)}."] = None
            return measures.thinned(part, int(every[0]), int(every[1]))
    raise UserError(
        f"{data} has a grid spacing of {described(given)}{'' if fit == 'patch' else ' once it is resized'}, and "
        f"the run was trained on {' and '.join(map(described, known))}. "
        "Regrid it, or pass --any_spacing to take it as it is."
    )
