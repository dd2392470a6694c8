"""The files that `predict` writes: arrays, and pictures to look at."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.io.cache import write_rows
from foreframe.reports import sheets
from foreframe.reports.palette import Palette
from foreframe.reports.plots import Series, plot_series
from foreframe.runs.prediction import Prediction, of_one_size
from foreframe.runs.trained import Trained
from foreframe.utils.files import replacing

SHOWN = 8  # Sequences in a picture, and samples of each.


def write_arrays(forecasts: Iterator[Prediction], output: Path, levels: Sequence[float]) -> None:
    """[N,S,horizon,H,W,C], and beside it the quantiles at `levels` and the coordinates, if there are any."""
    coordinates = []

    def blocks() -> Iterator[np.ndarray]:
        for context, samples in of_one_size(forecasts):
            coordinates.append(context.coordinates)
            yield samples[None]

    with replacing(output) as partial:
        write_rows(partial, blocks())
    if levels:
        quantiles = (np.quantile(samples, levels, axis=0).astype("float32") for samples in np.load(output, "r"))
        with replacing(path := output.with_suffix(".quantiles.npy")) as partial:
            write_rows(partial, (maps[None] for maps in quantiles))
        print(f"Wrote {path}")
    if first := coordinates[0]:
        stacked: dict[str, Any] = {name: np.stack([found[name] for found in coordinates if found]) for name in first}
        with replacing(path := output.with_suffix(".coordinates.npz")) as partial:
            np.savez(partial, **stacked)
        print(f"Wrote {path}")


def write_picture(forecasts: list[Prediction], output: Path, levels: Sequence[float], run: Trained) -> None:
    """A labelled sheet, animation or plot, by the suffix of `output` and the kind of data."""
    layout, caption = run.config.layout, f"{run.folder.resolve().name}, step {run.checkpoint.step}"
    seen = [np.where(context.clip.mask > 0, context.clip.frames, np.nan)[0] for context, _ in forecasts]  # type: ignore[operator]
    palette = Palette.fitted(layout.kind, seen)
    strips, series = [], []
    for (context, samples), frames in zip(forecasts, seen, strict=True):
        quantiles = np.quantile(samples, levels, axis=0) if levels else samples[:0]
        if layout.kind == "series":
            panels = {"predicted": samples} | ({"quantiles": quantiles} if levels else {})
            series.append(Series(context.name, frames[:, 0, 0], {k: v[:, :, 0, 0] for k, v in panels.items()}))
            continue
        rows = {f"sample {number}": sample for number, sample in enumerate(samples[: 2 if levels else SHOWN], 1)}
        rows |= {f"quantile {level:g}": cells for level, cells in zip(levels, quantiles, strict=True)}
        covered = np.isfinite(frames).any(axis=0)
        coloured = {k: palette.colour(np.concatenate([frames, np.where(covered, v, np.nan)])) for k, v in rows.items()}
        strips.append(sheets.Strip(context.name, coloured))
    if series:
        sheets.save_image(plot_series(series, caption=caption, labels=run.config.labels), output)
    elif output.suffix.lower() == ".png":
        sheets.save_image(sheets.sheet(strips, context=layout.context, caption=caption, palette=palette), output)
    else:
        sheets.save_animation(
            sheets.animation(strips, context=layout.context, caption=caption, palette=palette), output
        )
