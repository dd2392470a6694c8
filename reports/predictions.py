"""The files that `predict` and `plan` write: arrays, and pictures to look at."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.io.cache import write_rows
from foreframe.reports import sheets
from foreframe.reports.palette import Palette
from foreframe.reports.plots import Series, plot_series
from foreframe.runs.plans import Found
from foreframe.runs.prediction import Prediction, Summaries, of_one_size
from foreframe.runs.trained import Trained
from foreframe.utils.files import replacing

SHOWN = 8  # Sequences in a picture, and samples of each.
_PROBABILITY = Palette("field", 0, 1, "magma_r", "chance")


def write_arrays(forecasts: Iterator[Prediction], output: Path, summaries: Summaries) -> None:
    """[N,S,horizon,H,W,C], and beside it the quantiles, probabilities and coordinates, if there are any."""
    coordinates = []

    def blocks() -> Iterator[np.ndarray]:
        for context, samples in of_one_size(forecasts):
            coordinates.append(context.coordinates)
            yield samples[None]

    with replacing(output) as partial:
        write_rows(partial, blocks())
    for asked, summary in ((summaries.levels, summaries.quantiles), (summaries.thresholds, summaries.probabilities)):
        if asked:
            with replacing(path := output.with_suffix(f".{summary.__name__}.npy")) as partial:
                write_rows(partial, (summary(samples)[None] for samples in np.load(output, "r")))
            print(f"Wrote {path}")
    if all(coordinates):
        known = [found or {} for found in coordinates]
        shared = [name for name in known[0] if all(name in found for found in known)]
        stacked: dict[str, Any] = {name: np.stack([found[name] for found in known]) for name in shared}
        with replacing(path := output.with_suffix(".coordinates.npz")) as partial:
            np.savez(partial, **stacked)
        print(f"Wrote {path}")


def write_picture(forecasts: list[Prediction], output: Path, summaries: Summaries, run: Trained) -> None:
    """A labelled sheet, animation or plot, by the suffix of `output` and the kind of data."""
    layout, caption = run.config.layout, f"{run.folder.resolve().name}, step {run.checkpoint.step}"
    if layout.kind == "series":
        series = [_series(one, summaries) for one in forecasts]
        sheets.save_image(plot_series(series, caption=caption, labels=run.config.labels), output)
        return
    palette = Palette.fitted(layout.kind, [one.seen for one in forecasts], name=run.config.quantity)
    strips = [_strip(one, summaries, palette) for one in forecasts]
    drawing: dict[str, Any] = {"context": layout.context, "caption": caption, "palette": palette}
    drawing["others"] = [_PROBABILITY] if summaries.thresholds else []
    if output.suffix.lower() == ".png":
        sheets.save_image(sheets.sheet(strips, **drawing), output)
    else:
        sheets.save_animation(sheets.animation(strips, **drawing), output)


def write_plans(plans: list[Found], output: Path, run: Trained) -> None:
    """A sheet or a plot of the future that is expected under each plan, with its goal."""
    layout, caption = run.config.layout, f"{run.folder.resolve().name}, step {run.checkpoint.step}"
    expected = [one.expected for one in plans]
    rows = [
        {
            "expected": one.expected.samples[0],
            "goal": np.broadcast_to(np.asarray(one.goal), one.expected.samples.shape[1:]),
        }
        for one in plans
    ]
    if layout.kind == "series":
        series = [
            Series(one.context.name, one.seen[:, 0, 0], {name: row[None, :, 0, 0] for name, row in found.items()})
            for one, found in zip(expected, rows, strict=True)
        ]
        sheets.save_image(plot_series(series, caption=caption, labels=run.config.labels), output)
        return
    palette = Palette.fitted(layout.kind, [one.seen for one in expected], name=run.config.quantity)
    strips = [
        sheets.Strip(
            one.context.name, {name: palette.colour(np.concatenate([one.seen, row])) for name, row in found.items()}
        )
        for one, found in zip(expected, rows, strict=True)
    ]
    sheets.save_image(sheets.sheet(strips, context=layout.context, caption=caption, palette=palette), output)


def _series(one: Prediction, summaries: Summaries) -> Series:
    panels = {"predicted": one.samples} | ({"quantiles": summaries.quantiles(one.samples)} if summaries.levels else {})
    return Series(one.context.name, one.seen[:, 0, 0], {title: lines[:, :, 0, 0] for title, lines in panels.items()})


def _strip(one: Prediction, summaries: Summaries, palette: Palette) -> sheets.Strip:
    samples = one.samples[: 2 if summaries.levels or summaries.thresholds else SHOWN]
    futures = {f"sample {number}": sample for number, sample in enumerate(samples, 1)}
    for level, maps in zip(summaries.levels, summaries.quantiles(one.samples), strict=True):
        futures[f"quantile {level:g}"] = maps
    rows = {label: palette.colour(np.concatenate([one.seen, future])) for label, future in futures.items()}
    for value, maps in zip(summaries.thresholds, summaries.probabilities(one.samples), strict=True):
        rows[f"chance of ≥ {value:g}"] = np.concatenate([palette.colour(one.seen), _PROBABILITY.colour(maps)])
    return sheets.Strip(one.context.name, rows)
