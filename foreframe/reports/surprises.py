"""The picture of `evaluate --every`: the error over time, and the clips that were hardest to foresee."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from foreframe.inference.cases import Case
from foreframe.reports import gallery, sheets
from foreframe.reports.plots import as_image
from foreframe.runs.folder import Config

_SHOWN = 3
Rows = Sequence[Mapping[str, Any]]  # Each clip's `sequence`, `start` and scores.


def most_surprising(rows: Rows, span: int) -> list[int]:
    """The places of the clips with the largest errors, of which no two share a frame."""
    chosen: list[int] = []
    scored = (
        place for place, row in enumerate(rows) if row["mse_pixel"] is not None and math.isfinite(row["mse_pixel"])
    )
    for place in sorted(scored, key=lambda place: -rows[place]["mse_pixel"]):
        one, others = rows[place], (rows[other] for other in chosen)
        if all(one["sequence"] != other["sequence"] or abs(one["start"] - other["start"]) >= span for other in others):
            chosen.append(place)
        if len(chosen) == _SHOWN:
            break
    return chosen


def save(path: Path, rows: Rows, chosen: Sequence[int], shown: Sequence[Case], config: Config) -> None:
    """`shown` are the clips at the places `chosen`."""
    named = [case._replace(name=f"{rank}: {case.name}", samples=case.samples[:1]) for rank, case in enumerate(shown, 1)]
    below = [gallery.sheet(named, config, caption="The most surprising clips")] if named else []
    parts = [_chart(rows, chosen, max([900, *(part.width for part in below)])), *below]
    picture = Image.new("RGB", (parts[0].width, sum(part.height for part in parts)), "white")
    for number, part in enumerate(parts):
        picture.paste(part, (0, parts[0].height * number))
    sheets.save_image(picture, path)


def _chart(rows: Rows, chosen: Sequence[int], width: int) -> Image.Image:
    """Sequences stand end to end."""
    figure = Figure((width / 100, 2.6), dpi=100, layout="constrained")
    axes, times, errors = figure.subplots(), list[int](), [row["mse_pixel"] for row in rows]
    for _, sequence in itertools.groupby(rows, key=lambda row: row["sequence"]):
        first, offset = len(times), times[-1] + 1 if times else 0
        times += [offset + row["start"] for row in sequence]
        axes.plot(times[first:], errors[first : len(times)], ".-", color=sheets.CONTEXT, linewidth=1, markersize=2)
    for rank, place in enumerate(chosen, 1):
        axes.plot(times[place], errors[place], "o", color=sheets.FORECAST)
        axes.annotate(str(rank), (times[place], errors[place]), xytext=(6, -3), textcoords="offset points")
    several = len({row["sequence"] for row in rows}) > 1
    axes.set(xlabel="first frame of the clip" + ", with the sequences end to end" * several, ylabel="MSE/pixel")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    return as_image(figure)
