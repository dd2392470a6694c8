"""Brings the forecasts of a file to the grid and the units of the truth."""

import numpy as np

from foreframe.data.dataset import Dataset
from foreframe.data.fields.forecasts import Forecasts
from foreframe.data.fields.grids import METRES, Grid, cell_edges
from foreframe.data.times.time_steps import usual_step
from foreframe.data.values import units
from foreframe.inference.grid_checks import quantities, seconds_between
from foreframe.utils.errors import UserError


def covers(grid: Grid, other: Grid) -> bool:
    """Whether two grids have the same edges, within half a cell. Without coordinates they need the same size."""
    for side in (0, 1):
        ours, theirs = _edges(grid, side), _edges(other, side)
        if ours is None or theirs is None:
            if grid.size[side] != other.size[side]:
                return False
            continue
        apart = (
            np.abs(ours - theirs) if side == 0 or "lon" not in grid.axes else np.abs((ours - theirs + 180) % 360 - 180)
        )
        if apart.max() > 0.51 * np.ptp(ours) / min(grid.size[side], other.size[side]):
            return False
    return True


def _edges(grid: Grid, side: int) -> np.ndarray | None:
    if (values := grid.values(side)) is None:
        return None
    return np.sort(cell_edges(values)[[0, -1]]) * METRES.get(grid.axes[str(grid.key(side))]["units"].lower(), 1)


def described(grid: Grid) -> str:
    """Its size and extent, for a message."""
    spans = [
        f", {a['dimension']} {a['values'][0]:g} to {a['values'][-1]:g} {a['units']}".rstrip()
        for a in grid.axes.values()
    ]
    return f"{grid.size[0]}x{grid.size[1]} cells{''.join(spans)}"


class Aligned:
    """Reads `forecasts` with the channels, directions and units of a `dataset` on `grid`."""

    def __init__(self, forecasts: Forecasts, dataset: Dataset, grid: Grid) -> None:
        self._forecasts, self.notes = forecasts, []
        self._names = forecasts.names_for(dataset.labels or ["value"])
        self._flips = [
            slice(None, None, -1 if forecasts.grid.key(side) and forecasts.grid.rises(side) != grid.rises(side) else 1)
            for side in (0, 1)
        ]
        issued, own = next(iter(forecasts.times.items()))
        step = usual_step(np.unique([issued, *own]))
        wanted = quantities(dataset.grid, seconds_between(dataset)) or [units.Quantity("")] * len(self._names)
        self._changes = []
        for name, target in zip(self._names, wanted, strict=True):
            given = units.Quantity(forecasts.variables[name].units, forecasts.variables[name].accumulation, step)
            if (change := units.conversion(given, target)) is None:
                raise UserError(f"{name} of {forecasts.path} is in {given.units}, and the truth in {target.units}.")
            self._changes.append(change)
            self.notes += [units.note(f"{name} of {forecasts.path}", given, target, change)] * (change != units.SAME)

    def __call__(self, issued: float, valid: np.ndarray) -> np.ndarray:
        """[S,T,H,W,C], at the file's own resolution."""
        maps = self._forecasts.read(self._names, issued, valid)[:, :, *self._flips]
        converted = [change(maps[..., channel]).astype(maps.dtype) for channel, change in enumerate(self._changes)]
        return np.stack(converted, axis=-1)
