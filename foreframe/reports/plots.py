"""Matplotlib's pictures: series with their futures, and charts for a paper."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from foreframe.reports.sheets import CONTEXT, FORECAST, INK, TRUTH
from foreframe.utils.files import replacing

LINE_COLOURS: tuple[str, ...] = ("#d96d00", "#1f77d0", "#1e8a4c", "#c43d8f", "#1c1e21", "#8a5cd6", "#8a6a1c", "#0f8b99")
LINE_COLOURS += ("#8a8f98", "#c62828", "#7c9a00", "#283593")


class Series(NamedTuple):
    """One clip of D dimensions: its context, and the futures to draw after it."""

    name: str
    context: np.ndarray  # [K,D]
    futures: Mapping[str, np.ndarray]  # One for each panel, such as "predicted": [S,horizon,D]
    truth: np.ndarray | None = None  # [horizon,D], drawn over every panel.


def _wrapped(text: str, width: int, lines: int = 2) -> str:
    """Wraps a text to `lines` lines. One that is too long loses its middle."""
    if len(text) > (room := width * lines - 2):
        text = f"{text[: room // 2]}…{text[-room // 2 :]}"
    return textwrap.fill(text, width)


def plot_series(series: Sequence[Series], *, caption: str, labels: Sequence[str] = ()) -> Image.Image:
    """A row for each of at most six dimensions, evenly spread, and each series' panels side by side."""
    count = series[0].context.shape[1]
    dimensions = np.linspace(0, count - 1, min(count, 6)).round().astype(int)
    panels = [(one, title) for one in series for title in one.futures]
    width, height = max(4.2 * len(panels) + 1.3, 7), 1.3 * len(dimensions) + 1.7
    figure = Figure((width, height), dpi=100)
    margins = {"left": 1.3 / width, "right": 0.99, "top": 1 - 1.2 / height, "bottom": 0.5 / height}
    grid = figure.subplots(
        len(dimensions), len(panels), sharex=True, sharey="row", squeeze=False, gridspec_kw=margins | {"wspace": 0.05}
    )
    for row, dimension in zip(grid, dimensions, strict=True):
        label = _wrapped(labels[dimension], 15) if labels else f"x{dimension + 1}"
        row[0].set_ylabel(label, fontsize=9, parse_math=False)
        for axes, (one, title) in zip(row, panels, strict=True):
            context, futures = one.context[:, dimension], one.futures[title][:, :, dimension]
            axes.plot(np.arange(1 - len(context), 1), context, ".-", color=CONTEXT, markersize=4, label="context")
            joined = np.c_[np.full(len(futures), context[-1]), futures]
            style = {"linewidth": 1.2, "alpha": 1 if len(futures) == 1 else 0.65, "markersize": 2}
            for line in axes.plot(joined.T, ".-", color=FORECAST, **style)[:1]:
                line.set_label("forecast")
            if one.truth is not None:
                # Markers show a value that has gaps on both sides.
                truth = np.r_[context[-1], one.truth[:, dimension]]
                axes.plot(truth, ".-", color=TRUTH, markerfacecolor=INK, markeredgewidth=0, linewidth=2, label="truth")
    for axes, bottom, (one, title) in zip(grid[0], grid[-1], panels, strict=True):
        axes.set_title(_wrapped(f"{title}: {one.name}", 46), fontsize=9, parse_math=False)
        bottom.set_xlabel("steps after the context")
        bottom.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 1 - 0.3 / height)}
    figure.legend(*grid[0, 0].get_legend_handles_labels(), ncols=3, frameon=False, **place)
    shown = f" ({len(dimensions)} of {count} dimensions)" if len(dimensions) < count else ""
    title = _wrapped(caption + shown, int(10 * width), 1)
    figure.suptitle(title, x=0.01, y=1 - 0.1 / height, ha="left", fontsize=11, parse_math=False)
    return as_image(figure)


def as_image(figure: Figure) -> Image.Image:
    """The figure drawn in RGB."""
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB")


def save_charts(charts: Sequence[Mapping[str, Any]], path: Path, *, caption: str) -> None:
    """Saves the charts of `charts.by_lead` side by side, as a PDF or a PNG."""
    figure = Figure((3.4 * max(2, len(charts)), 4), dpi=200, layout="constrained")
    legend = {}
    for axes, chart in zip(figure.subplots(1, max(1, len(charts)), squeeze=False)[0], charts, strict=False):
        beyond = [line["name"] for line in chart["lines"] if line.get("beyond")]
        for line in (line for line in chart["lines"] if line["points"] and not line.get("beyond")):
            colour, style = LINE_COLOURS[line["colour"] % len(LINE_COLOURS)], "--" if line["dashed"] else ".-"
            legend[_wrapped(line["name"], 40)] = axes.plot(*np.transpose(line["points"]), style, color=colour)[0]
        low, high = chart["limits"]
        margin = 0.05 * (high - low or abs(high) or 1)
        axes.set(
            ylim=(low - margin, high + margin),
            xlabel=chart["axis"] + (f"\noff the scale: {', '.join(beyond)}" if beyond else ""),
        )
        axes.set_title(textwrap.fill(chart["title"], 36), fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    # Matplotlib would drop a label that begins with an underscore, and read dollars as mathematics.
    key = figure.legend(
        legend.values(), [f" {name}" for name in legend], loc="outside lower center", ncols=4, frameon=False
    )
    for words in key.get_texts():
        words.set_parse_math(False)
    figure.suptitle(_wrapped(caption, 90), fontsize=9, parse_math=False)
    with replacing(path) as partial:
        figure.savefig(partial)
