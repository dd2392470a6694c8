"""Forecasts of fields as maps: north up, with axes, issue and valid times, and a colour bar in the data's units."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from foreframe.data.fields.grids import METRES, Grid, cell_edges, unwrapped
from foreframe.data.times.time_steps import describe_step
from foreframe.data.values import units
from foreframe.inference.prediction import Prediction, Summaries
from foreframe.reports import coastlines
from foreframe.reports.palette import Palette
from foreframe.reports.plots import as_image

_RAIN_RATES = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)  # The lower ends of the classes, in mm/h.
_ECHOES = (5, 10, 15, 20, 25, 30, 35, 40, 45, 55)  # In dBZ.
_RAIN_COLOURS = (
    "#cfe6fa",
    "#93c4f0",
    "#4d94e0",
    "#1f5fc0",
    "#2fa84f",
    "#f2d933",
    "#f59322",
    "#e0301e",
    "#b3126b",
    "#5e1a8f",
)
_MISSING, _COAST = "#c8c8c8", "#222222"
_LEADS_SHOWN, _LONGEST_SIDE, _PANEL_INCHES = 4, 700, 2.9


class Variable(NamedTuple):
    """A channel to draw."""

    channel: int
    label: str
    units: str
    meaning: dict[str, Any]


class _Scale(NamedTuple):
    title: str
    colours: Any
    norm: Normalize
    extend: str = "neither"


class _Row(NamedTuple):
    """One forecast of one variable."""

    title: str
    forecast: Prediction
    maps: np.ndarray  # [context+horizon,H,W]
    scale: _Scale
    observed: _Scale  # That of the context.


class Maps:
    """Draws some forecasts. `lines` are coastlines, as `coastlines.read_lines` gives them."""

    def __init__(
        self,
        forecasts: Sequence[Prediction],
        variables: Sequence[Variable],
        summaries: Summaries,
        *,
        mean: bool,
        caption: str,
        lines: np.ndarray | None,
    ) -> None:
        self._caption, self._lines, self._rows = caption, lines, list[_Row]()
        self._context, self._horizon = len(forecasts[0].seen), forecasts[0].samples.shape[1]
        chance = _Scale("probability", matplotlib.colormaps["Purples"].with_extremes(bad=_MISSING), Normalize(0, 1))
        for variable in variables:
            scale = _scale(
                variable, [maps[..., variable.channel] for one in forecasts for maps in (one.seen, one.samples[0])]
            )
            for one in forecasts:
                seen, samples = one.seen[..., variable.channel], one.samples[..., variable.channel]
                shown = 1 if any(summaries) or len(variables) * len(forecasts) > 2 else 3
                futures = {
                    "mean" if mean else f"member {n}": (maps, scale) for n, maps in enumerate(samples[:shown], 1)
                }
                extras = [(maps, scale) for maps in summaries.quantiles(samples)]
                extras += [(maps, chance) for maps in summaries.probabilities(samples)]
                futures |= zip(summaries.names(), extras, strict=True)
                where = f"{one.context.name[-30:]}\n" * (len({other.context.name for other in forecasts}) > 1)
                self._rows += [
                    _Row(f"{where}{variable.label}, {title}", one, np.concatenate([seen, maps]), own, scale)
                    for title, (maps, own) in futures.items()
                ]

    def sheet(self) -> Image.Image:
        """A row for each forecast: the last observed map, and then some lead times up to the last."""
        leads = np.unique(np.ceil(np.linspace(0, self._horizon, _LEADS_SHOWN + 1)).astype(int))
        figure, panels = self._figure(len(self._rows), len(leads), bars=1)
        for row, axes in zip(self._rows, panels, strict=True):
            for lead, one in zip(leads.tolist(), axes, strict=True):
                self._paint(self._panel(one, row, labelled=lead == 0), row, lead, titled=False)
            axes[0].annotate(
                row.title, (0, 0.5), (-6, 0), axes[0].yaxis.label, "offset points",
                rotation=90, ha="right", va="center", fontsize=9, parse_math=False,
            )  # fmt: skip
            _colour_bar(figure, axes, row.scale)
        return as_image(figure)

    def animation(self) -> Iterator[Image.Image]:
        """A picture for each time of the context and of the forecast, with a panel for each forecast."""
        columns = min(len(self._rows), 3)
        figure, panels = self._figure(-(-len(self._rows) // columns), columns, bars=columns)
        meshes = [self._panel(axes, row, labelled=True) for axes, row in zip(panels.flat, self._rows, strict=False)]
        for mesh, row in zip(meshes, self._rows, strict=True):
            _colour_bar(figure, mesh.axes, row.scale)
        for unused in panels.flat[len(self._rows) :]:
            unused.set_visible(False)
        for lead in range(1 - self._context, self._horizon + 1):
            for mesh, row in zip(meshes, self._rows, strict=True):
                self._paint(mesh, row, lead, titled=True)
            yield as_image(figure)
            figure.set_layout_engine("none")  # Or the panels would shift with the length of their titles.

    def _figure(self, rows: int, columns: int, *, bars: int) -> tuple[Figure, np.ndarray]:
        height, width = self._rows[0].maps.shape[1:]
        side = _PANEL_INCHES * (1.6 if rows * columns == 1 else 1)
        size = columns * side + 1.1 * bars + 0.8, rows * (side * float(np.clip(height / width, 0.45, 1.4)) + 0.6) + 0.5
        figure = Figure(size, dpi=100, layout="constrained")
        issued = {row.forecast.context.issued_text for row in self._rows}
        title = f"Issued {issued.pop()} · " if len(issued) == 1 and all(issued) else ""
        figure.suptitle(title + self._caption[-90:], x=0.01, ha="left", fontsize=11, parse_math=False)
        return figure, figure.subplots(rows, columns, squeeze=False)

    def _panel(self, axes: Any, row: _Row, *, labelled: bool) -> Any:
        """Sets up the axes, and returns the mesh that `_paint` fills."""
        grid = row.forecast.context.grid or Grid(size=row.maps.shape[1:])
        every = _thinning(row.maps)
        x, y, names, crs, unit = _coordinates(grid.thinned(every, every))
        shape = row.maps[0, ::every, ::every].shape
        mesh = axes.pcolormesh(x / unit, y / unit, np.zeros(shape), shading="nearest" if x.ndim == 2 else "flat")
        axes.set(xlim=(x.min() / unit, x.max() / unit), ylim=(y.min() / unit, y.max() / unit))
        in_degrees = names[1].startswith(("lat", "rotated"))
        axes.set_aspect(1 / max(np.cos(np.radians(y.mean())), 0.2) if in_degrees else 1)
        if self._lines is not None and (crs is not None or in_degrees):
            points = coastlines.placed(self._lines, crs, (x.min() + x.max()) / 2, np.ptp(x))
            axes.plot(*points.T / unit, color=_COAST, linewidth=0.6)
        axes.tick_params(labelsize=7, labelleft=labelled)
        axes.locator_params(nbins=5)
        axes.set_xlabel(names[0], fontsize=8, parse_math=False)
        axes.set_ylabel(names[1] * labelled, fontsize=8, parse_math=False)
        return mesh

    def _paint(self, mesh: Any, row: _Row, lead: int, *, titled: bool) -> None:
        every, scale = _thinning(row.maps), row.scale if lead > 0 else row.observed
        mesh.set(array=row.maps[self._context - 1 + lead, ::every, ::every], cmap=scale.colours, norm=scale.norm)
        context = row.forecast.context
        if lead <= 0:
            when = f"observed {context.seen_texts[lead - 1]}" if context.seen_texts else f"observed, step {lead}"
        else:
            when = context.valid_texts(self._horizon)[lead - 1]
            when = f"valid {when}, +{describe_step(lead * context.step)}" if context.step else when
        mesh.axes.set_title(f"{row.title}\n" * titled + when, fontsize=8.5, parse_math=False)


def _thinning(maps: np.ndarray) -> int:
    return -(-max(maps.shape[1:]) // _LONGEST_SIDE)


def _coordinates(grid: Grid) -> tuple[np.ndarray, np.ndarray, tuple[str, str], Any, float]:
    """x and y for `pcolormesh`, their titles, their reference system, and what to divide them by for the axes."""
    y, x = grid.projected(0), grid.projected(1)
    if x is None or y is None:
        if grid.read_places and np.isfinite(places := grid.read_places()).all():
            return unwrapped(places)[..., 1], places[..., 0], ("longitude (°E)", "latitude (°N)"), None, 1
        y, x = (np.arange(count + 1.0) * (1 if grid.rises(side) else -1) for side, count in enumerate(grid.size))
        return x - x.min(), y - y.min(), ("cells from the left", "cells from the bottom"), None, 1
    x, y, crs, stated = cell_edges(x), cell_edges(y), grid.crs(), grid.axes[str(grid.key(1))]["units"]
    if "lon" in grid.axes:
        return x - 360 * (x.min() >= 180), y, ("longitude (°E)", "latitude (°N)"), None, 1
    if crs is not None and crs.is_geographic:
        return x, y, ("rotated longitude (°)", "rotated latitude (°)"), crs, 1
    if metres := crs.axis_info[0].unit_conversion_factor if crs else METRES.get(stated.lower()):
        return x, y, ("x (km)", "y (km)"), crs, 1000 / metres
    return x, y, (f"x ({stated})" if stated else "x", f"y ({stated})" if stated else "y"), None, 1


def _scale(variable: Variable, maps: list[np.ndarray]) -> _Scale:
    """Rain and echoes get their usual classes, and anything else a scale that is fitted to its values."""
    title = f"{variable.label} ({variable.units})" if variable.units not in ("", variable.label) else variable.label
    if classes := _classes(variable):
        colours = ListedColormap(_RAIN_COLOURS[:-1]).with_extremes(under="white", over=_RAIN_COLOURS[-1], bad=_MISSING)
        return _Scale(title, colours, BoundaryNorm(np.array(classes, "float32"), colours.N), "both")
    planes = [one[..., None] for one in maps]
    palette = Palette.fitted("field", planes).with_overflow_marks(planes)
    extend = ("neither", "min", "max", "both")[palette.below + 2 * palette.above]
    colours = matplotlib.colormaps[palette.colour_map].with_extremes(bad=_MISSING)
    return _Scale(title, colours, Normalize(palette.low, palette.high), extend)


def _classes(variable: Variable) -> list[float]:
    """In the variable's units. An accumulation gets the amounts that the usual rates give over its period."""
    if variable.units.lower() == "dbz":
        return list(_ECHOES)
    is_named = re.search("precip|rain", f"{variable.label} {variable.meaning}", re.IGNORECASE)
    if not (variable.units and (is_named or variable.units.startswith("mm"))):
        return []
    if not (variable.meaning.get("method") == "sum" or units.is_rate(variable.units)):
        return []
    change = units.conversion(
        units.Quantity("mm/h"), units.Quantity(variable.units, variable.meaning.get("period"), 3600)
    )
    return [float(f"{rate * change.scale:.2g}") for rate in _RAIN_RATES] if change else []


def _colour_bar(figure: Figure, axes: Any, scale: _Scale) -> None:
    mapping = matplotlib.cm.ScalarMappable(scale.norm, scale.colours)
    ticks = scale.norm.boundaries if isinstance(scale.norm, BoundaryNorm) else None
    bar = figure.colorbar(
        mapping, ax=axes, extend=scale.extend, ticks=ticks, format="%.6g", aspect=16, shrink=0.85, pad=0.02
    )
    bar.ax.tick_params(labelsize=7)
    bar.set_label(scale.title, fontsize=8, parse_math=False)
