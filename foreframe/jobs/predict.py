"""The predict job."""

from pathlib import Path
from typing import Any, NamedTuple

from foreframe.config.keywords import as_request
from foreframe.config.request import Request
from foreframe.data.dataset import choose
from foreframe.data.options import MAX_VALUES
from foreframe.inference.opening import open_run
from foreframe.inference.prediction import Prediction, Predictions, Summaries, of_one_size
from foreframe.inference.trained import Trained
from foreframe.reports import films, plain, sheets
from foreframe.reports.colouring import clips_that_fit
from foreframe.reports.palette import MOST_VARIABLES
from foreframe.reports.predictions import caption, write_arrays, write_picture
from foreframe.runs import outputs
from foreframe.runs.side_files import replacing_all
from foreframe.utils.errors import UserError
from foreframe.utils.options import numbers

_PICTURES, _FILMS, _LABELLED = (".png",), (".gif", ".mp4"), (".nc", ".csv", ".tif", ".tiff")
_MOST_FILMS, _MOST_CSV_VALUES = 1000, 10_000_000
_MAPPED = 4  # The most forecasts on one picture of maps.


class WrittenPredictions(NamedTuple):
    """What `write_predictions` wrote."""

    paths: list[Path]
    sequences: int  # A picture holds only the first few.
    predictions: Predictions


def write_predictions(**flags: Any) -> WrittenPredictions:
    """Continues `input` with `run`, and writes `output`: arrays, a table, a picture or a video, by its suffix."""
    request = as_request("predict", flags)
    if not (request.use.input or "input" in request.arrays):
        raise UserError("predict needs --input: a video, a folder of frames, or an array.")
    return write(open_run(request).fitted(request), request)


def write(run: Trained, request: Request, *, keep: bool = False) -> WrittenPredictions:
    """Does what a predict request asks of an opened run. `keep` is that of `Predictions`."""
    use = request.use
    output = Path(use.output or run.results / ("prediction.mp4" if use.plain else "prediction.npy"))
    suffix, summaries = output.suffix.lower(), _summaries(request)
    if run.config.layout.kind == "particles" and (use.plain or any(summaries) or suffix in _LABELLED):
        raise UserError("Particles are written as .npy, .png, .gif or .mp4, without --plain, quantiles or thresholds.")
    _check_form(request, output, summaries, series=run.config.layout.kind == "series")

    found = Predictions(run, request, keep=keep)
    if (use.variables or use.coastlines) and not (found.has_grid and suffix in _PICTURES + _FILMS and not use.plain):
        raise UserError("--variables and --coastlines are for a picture of maps that have coordinates or dates.")
    for note in found.notes:
        print(note)
    count, read = found.count, request.input_paths(run.config.settings.data)
    paths = _film_paths(found, output, read) if use.plain else [output]
    with replacing_all(output, read, listed=use.plain) as fresh:
        if use.plain:
            rows = plain.paths(fresh, count, 1 if found.mean else found.samples)
            for prediction, row in zip(found.first(count), rows, strict=True):
                plain.write_plain(prediction, row, use, run.config, fit=found.fit)
        elif suffix == ".npy":
            write_arrays(found.first(count), fresh, summaries)
        elif suffix in _LABELLED:
            _write_labelled(found, fresh, summaries, run)
        elif found.has_grid:
            count = min(count, _MAPPED)
            _write_maps(found, count, fresh, summaries, run, request)
        else:
            count = min(count, clips_that_fit(run.config.layout))
            write_picture(list(found.first(count)), fresh, summaries, run)
    return WrittenPredictions(paths, count, found)


def _summaries(request: Request) -> Summaries:
    use = request.use
    levels = numbers(use.quantiles, flag="quantiles") if use.quantiles else ()
    thresholds = numbers(use.thresholds, flag="thresholds") if use.thresholds else ()
    if levels and (request.value("samples") < 2 or min(levels) < 0 or max(levels) > 1):
        raise UserError("--quantiles takes values from 0 to 1, and needs --samples of 2 or more.")
    if thresholds and request.value("samples") < 2:
        raise UserError("--thresholds counts the samples that reach a value, and needs --samples of 2 or more.")
    if (levels or thresholds) and use.mean:
        raise UserError("--mean leaves no samples for --quantiles or --thresholds. Ask for them in two commands.")
    return Summaries(levels, thresholds)


def _check_form(request: Request, output: Path, summaries: Summaries, *, series: bool) -> None:
    """Refuses an output that cannot hold what is asked for."""
    suffix, use = output.suffix.lower(), request.use
    if use.plain and (series or any(summaries)):
        raise UserError("--plain writes frames of pictures or fields, without --quantiles or --thresholds.")
    if use.plain and suffix not in (*_FILMS, ""):
        raise UserError(f"--output of --plain must end in .mp4 or .gif, or be a folder without a dot, got {output}.")
    if not use.plain and (idle := [name for name in ("with_context", "with_truth", "fps") if getattr(use, name)]):
        raise UserError(f"--{idle[0]} has no effect without --plain.")
    allowed = (".npy", *_LABELLED, *_PICTURES, *(() if series else _FILMS))
    if not use.plain and suffix not in allowed:
        raise UserError(f"--output must end in {', '.join(allowed)}, got {output}.")
    if series and summaries.thresholds and suffix in _PICTURES:
        raise UserError("For series, --thresholds goes to .csv, .nc or .npy.")


def _film_paths(found: Predictions, output: Path, read: list[str]) -> list[Path]:
    """The files that --plain will write. Refuses too many, and any that would replace an input."""
    samples = 1 if found.mean else found.samples
    if found.count * samples > _MOST_FILMS:
        raise UserError(f"--plain would write {found.count * samples:,} films; the limit is {_MOST_FILMS:,}.")
    every = [path for row in plain.paths(output, found.count, samples) for path in row]
    replaced = (
        every if output.suffix else [path for folder in every for path in (folder, *films.earlier_frames(folder))]
    )
    outputs.check(replaced, read)
    return every


def _write_labelled(found: Predictions, output: Path, summaries: Summaries, run: Trained) -> None:
    from foreframe.reports import forecast_tables, geotiff, netcdf  # xarray takes a while to import.

    suffix, forecasts = output.suffix.lower(), list[Prediction]()
    if suffix.startswith(".tif") and found.count > 1:
        raise UserError(f"A GeoTIFF holds one forecast, and there are {found.count}. Write .nc, or give one --start.")
    limit = _MOST_CSV_VALUES if suffix == ".csv" else MAX_VALUES
    for prediction in of_one_size(found.first(found.count)):
        if (size := found.count * prediction.samples.size) > limit:
            raise UserError(
                f"{output.name} would hold {size:,} values; the limit is {limit:,}. Lower --samples, or write .npy."
            )
        forecasts.append(prediction)
    labels, units = found.labels, found.units
    if suffix == ".csv":
        forecast_tables.write_csv(forecasts, output, summaries, labels=labels, units=units, hindcast=found.hindcast)
    elif suffix == ".nc":
        source = f"Foreframe, run {run.folder.resolve().name!a} at step {run.checkpoint.step}"
        netcdf.write_netcdf(
            forecasts, output, summaries, labels=labels, facts=found.grid, source=source, hindcast=found.hindcast
        )
    else:
        geotiff.write_geotiff(forecasts[0], output, summaries, labels=labels, units=units)


def _write_maps(
    found: Predictions, count: int, output: Path, summaries: Summaries, run: Trained, request: Request
) -> None:
    from foreframe.reports import coastlines, maps

    labels, units, meanings, use = found.labels, found.units, found.meanings, request.use
    asked = (
        [choose(name, labels, flag="variables", where=use.input) for name in use.variables.split(",")]
        if use.variables
        else labels
    )
    shown = [maps.Variable(n, labels[n], units[n], meanings[n]) for n in map(labels.index, asked[:MOST_VARIABLES])]
    title = caption(run) + f" · {len(shown)} of {len(labels)} variables; --variables picks" * (len(asked) > len(shown))
    lines = coastlines.read_lines(Path(use.coastlines)) if use.coastlines else None
    drawn = maps.Maps(list(found.first(count)), shown, summaries, mean=found.mean, caption=title, lines=lines)
    if output.suffix.lower() in _PICTURES:
        sheets.save_image(drawn.sheet(), output)
    else:
        sheets.save_animation(drawn.animation(), output)
