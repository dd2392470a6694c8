"""The files that `predict` and `plan` write: arrays, and pictures to look at."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.clips.appearance import appearance_of
from foreframe.data.files.cache import write_rows
from foreframe.inference.plans import Found
from foreframe.inference.prediction import Prediction, Summaries, of_one_size
from foreframe.inference.trained import Trained
from foreframe.reports import sheets
from foreframe.reports.colouring import Shown, strips_of, with_chances
from foreframe.reports.palette import Palette, run_palettes
from foreframe.reports.particles import drawn
from foreframe.reports.plots import Series, plot_series
from foreframe.utils.files import replacing

SHOWN = 8  # The most plans, or samples of a forecast, in one picture.


def write_arrays(forecasts: Iterator[Prediction], output: Path, summaries: Summaries) -> None:
    """Writes [N,S,horizon,H,W,C], and beside it the quantiles, probabilities and coordinates, if there are any."""
    coordinates: list[Any] = []

    def blocks() -> Iterator[np.ndarray]:
        for context, samples in of_one_size(forecasts):
            coordinates.append(context.coordinates)
            yield samples[None]

    with replacing(output) as partial:
        write_rows(partial, blocks())
    for asked, summary in ((summaries.levels, summaries.quantiles), (summaries.thresholds, summaries.probabilities)):
        if asked:
            with replacing(output.with_suffix(f".{summary.__name__}.npy")) as partial:
                write_rows(partial, (summary(samples)[None] for samples in np.load(output, "r")))
    if all(coordinates):
        with replacing(output.with_suffix(".coordinates.npz")) as partial:
            shared = [name for name in coordinates[0] if all(name in one for one in coordinates)]
            stacked: dict[str, Any] = {name: np.stack([one[name] for one in coordinates]) for name in shared}
            np.savez(partial, **stacked)


def write_picture(forecasts: list[Prediction], output: Path, summaries: Summaries, run: Trained) -> None:
    """A labelled sheet, animation or plot, by the suffix of `output` and the kind of data."""
    if run.config.layout.kind == "series":
        return _write_plot([_series(one, summaries) for one in forecasts], output, run)
    if not run.config.layout.traits.on_grid:
        return _write_strips([_particle_strip(one) for one in forecasts], output, run)
    clips = [_shown(one, _futures(one, summaries)) for one in forecasts]
    strips, left_out = _strips(clips, run)
    if summaries.thresholds:
        conditions = [f"≥ {value:g}" for value in summaries.thresholds]
        chances = [
            clip._replace(futures=dict(zip(conditions, summaries.probabilities(one.samples), strict=True)))
            for clip, one in zip(clips, forecasts, strict=True)
        ]
        strips = with_chances(strips, chances)
    _write_strips(strips, output, run, left_out)


def write_plans(plans: list[Found], output: Path, run: Trained) -> None:
    """A sheet or a plot of the future that is expected under each plan, with its goal."""
    series, clips = [], []
    for plan in plans:
        name, seen, future = plan.expected.context.name, plan.expected.seen, plan.expected.samples[0]
        rows = {"expected": future, "goal": np.broadcast_to(np.asarray(plan.goal), future.shape)}
        if run.config.layout.kind == "series":
            series.append(Series(name, seen[:, 0, 0], {label: row[None, :, 0, 0] for label, row in rows.items()}))
        else:
            clips.append(_shown(plan.expected, rows))
    if series:
        _write_plot(series, output, run)
    else:
        strips, left_out = _strips(clips, run)
        _write_strips(strips, output, run, left_out)


def _shown(one: Prediction, futures: dict[str, np.ndarray]) -> Shown:
    origin = one.context.origin
    return Shown(one.context.name, one.seen, futures, appearance_of(origin.part, origin.sequence, origin.last))


def _strips(clips: list[Shown], run: Trained) -> tuple[list[sheets.Strip], str]:
    """Strips on colour scales that are fitted to the contexts, and the note on any variables that are left out."""
    palettes, left_out = run_palettes(run.config, [clip.context for clip in clips], [clip.appearance for clip in clips])
    return strips_of(clips, palettes), left_out


def caption(run: Trained) -> str:
    """Which weights made a picture."""
    return f"{run.folder.resolve().name}, step {run.checkpoint.step}"


def _write_plot(series: list[Series], output: Path, run: Trained) -> None:
    sheets.save_image(plot_series(series, caption=caption(run), labels=run.config.labels), output)


def _write_strips(strips: list[sheets.Strip], output: Path, run: Trained, note: str = "") -> None:
    drawing: dict[str, Any] = {"context": run.config.layout.context, "caption": caption(run), "note": note}
    if output.suffix.lower() == ".png":
        sheets.save_image(sheets.sheet(strips, **drawing), output)
    else:
        sheets.save_animation(sheets.animation(strips, **drawing), output)


def _particle_strip(one: Prediction) -> sheets.Strip:
    positions = np.concatenate([one.seen, one.samples[0, :, :, None]])
    frames = drawn(positions, np.asarray(one.context.clip.maps)[0, 0])
    return sheets.Strip(one.context.name, {"sample 1": Palette().colour(frames)})


def _series(one: Prediction, summaries: Summaries) -> Series:
    panels = {"predicted": one.samples} | ({"quantiles": summaries.quantiles(one.samples)} if summaries.levels else {})
    return Series(one.context.name, one.seen[:, 0, 0], {title: lines[:, :, 0, 0] for title, lines in panels.items()})


def _futures(one: Prediction, summaries: Summaries) -> dict[str, np.ndarray]:
    samples = one.samples[: 2 if summaries.levels or summaries.thresholds else SHOWN]
    futures = {f"sample {number}": sample for number, sample in enumerate(samples, 1)}
    for level, maps in zip(summaries.levels, summaries.quantiles(one.samples), strict=True):
        futures[f"quantile {level:g}"] = maps
    return futures
