"""Plots of series, with the context in one colour and what follows it in another."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from foreframe.reports.sheets import CONTEXT, FORECAST


class Series(NamedTuple):
    """One clip of D dimensions: its context, and the futures to draw after it."""

    name: str
    context: np.ndarray  # [K,D]
    futures: Mapping[str, np.ndarray]  # A panel each, such as "real" and "predicted": [S,horizon,D]


def plot_series(series: Sequence[Series], *, caption: str, labels: Sequence[str] = (), rows: int = 6) -> Image.Image:
    """A row for each of at most `rows` dimensions, evenly spread, and each series' panels side by side."""
    count = series[0].context.shape[1]
    dimensions = np.linspace(0, count - 1, min(count, rows)).round().astype(int)
    panels = [(one, title) for one in series for title in one.futures]
    width, height = max(3.2 * len(panels) + 0.8, 6), 1.3 * len(dimensions) + 1.3
    figure = Figure((width, height), dpi=100)
    margins = {"left": 0.8 / width, "right": 0.99, "top": 1 - 0.85 / height, "bottom": 0.5 / height}
    grid = figure.subplots(
        len(dimensions), len(panels), sharex=True, sharey="row", squeeze=False, gridspec_kw=margins | {"wspace": 0.05}
    )
    for row, dimension in zip(grid, dimensions, strict=True):
        row[0].set_ylabel(labels[dimension] if labels else f"x{dimension + 1}", parse_math=False)
        for axes, (one, title) in zip(row, panels, strict=True):
            context, futures = one.context[:, dimension], one.futures[title][:, :, dimension]
            axes.plot(np.arange(1 - len(context), 1), context, ".-", color=CONTEXT, markersize=3, label="context")
            joined = np.c_[np.full(len(futures), context[-1]), futures]
            lines = axes.plot(joined.T, color=FORECAST, linewidth=1.2, alpha=1 if len(futures) == 1 else 0.65)
            lines[0].set_label("future")
    for axes, bottom, (one, title) in zip(grid[0], grid[-1], panels, strict=True):
        axes.set_title(f"{title}: {one.name[-28:]}", fontsize=9, parse_math=False)
        bottom.set_xlabel("steps after the context")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper right", ncols=2, frameon=False)
    shown = f" ({len(dimensions)} of {count} dimensions)" if len(dimensions) < count else ""
    figure.suptitle(caption + shown, x=0.01, ha="left", fontsize=11, parse_math=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
