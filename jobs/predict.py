"""The predict job."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.io.cache import write_rows
from foreframe.reports import sheets
from foreframe.reports.palette import Palette
from foreframe.reports.plots import Series, plot_series
from foreframe.runs import devices
from foreframe.runs.cases import check_size
from foreframe.runs.contexts import Context, Contexts
from foreframe.runs.settings import Request
from foreframe.runs.trained import MEMORY_FLAGS, Trained
from foreframe.utils.clip import concatenate
from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing
from foreframe.utils.options import numbers

_SUFFIXES = (".npy", ".png", ".gif", ".mp4")
_SHOWN = 8  # Sequences in a picture, and samples of each.
_MOST_FRAMES = 100_000
_VALUES_AT_ONCE = 2**25


class _Forecast(NamedTuple):
    context: Context
    samples: np.ndarray  # [S,horizon,H,W,C]


def predict(request: Request) -> None:
    use = request.use
    if not use.input:
        raise UserError("predict needs --input: a video, a folder of frames, or an array.")
    run = Trained(request)
    output = Path(use.output) if use.output else run.folder / "prediction.npy"
    suffix, layout = output.suffix.lower(), run.config.layout
    horizon, samples = request.flags.get("horizon", layout.horizon), use.samples or 1
    levels = numbers(use.quantiles, flag="quantiles") if use.quantiles else ()
    if suffix not in _SUFFIXES[: 2 if layout.kind == "series" else None]:
        raise UserError(f"--output must end in {', '.join(_SUFFIXES)} (for series, .npy or .png), got {output}.")
    if levels and (samples < 2 or min(levels) < 0 or max(levels) > 1):
        raise UserError("--quantiles takes values from 0 to 1, and needs --samples of 2 or more.")
    if horizon > _MOST_FRAMES:
        raise UserError(f"--horizon must be at most {_MOST_FRAMES}, got {horizon}.")
    check_size(samples, horizon, (layout.height, layout.width, layout.channels))

    contexts = Contexts(run, request, horizon=horizon)
    for note in contexts.corpus.notes:
        print(note)
    if contexts.held_back:
        print(
            f"The input's last {horizon} steps give the future's conditioning; the context is the frames before them."
        )
    count = contexts.count if suffix == ".npy" else min(contexts.count, _SHOWN)
    batch_size = request.flags.get("batch_size", 16)
    forecasts = _forecasts(
        run, itertools.islice(contexts, count), horizon=horizon, samples=samples, batch_size=batch_size
    )
    with devices.memory_advice(MEMORY_FLAGS):
        if suffix == ".npy":
            _write_arrays(forecasts, output, levels)
        else:
            _write_picture(list(forecasts), output, levels, run)
    print(f"Wrote {output}: {count} of {contexts.count} sequences, {samples} samples of {horizon} frames each.")


def _forecasts(
    run: Trained, contexts: Iterator[Context], *, horizon: int, samples: int, batch_size: int
) -> Iterator[_Forecast]:
    done = 0
    for shape, alike in itertools.groupby(contexts, key=lambda context: context.clip.frames.shape[2:]):
        size = max(1, min(batch_size, _VALUES_AT_ONCE // check_size(samples, horizon, shape)))
        while batch := list(itertools.islice(alike, size)):
            clip = concatenate([context.clip for context in batch])
            futures = run.forecaster(
                clip, range(done, done + len(batch)), horizon=horizon, samples=samples, seed=run.seed
            )
            yield from map(_Forecast, batch, futures)
            done += len(batch)


def _quantiles(samples: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    import tensorflow_probability as tfp

    return tfp.stats.percentile(samples, [100 * level for level in levels], axis=0, interpolation="linear").numpy()


def _write_arrays(forecasts: Iterator[_Forecast], output: Path, levels: Sequence[float]) -> None:
    coordinates = []

    def blocks() -> Iterator[np.ndarray]:
        shape = None
        for context, samples in forecasts:
            if samples.shape != (shape := shape or samples.shape):
                raise UserError(f"{context.name} is not the size of the sequences before it. Predict it by itself.")
            coordinates.append(context.coordinates)
            yield samples[None]

    with replacing(output) as partial:
        write_rows(partial, blocks())
    if levels:
        with replacing(path := output.with_suffix(".quantiles.npy")) as partial:
            write_rows(partial, (_quantiles(np.array(samples), levels)[None] for samples in np.load(output, "r")))
        print(f"Wrote {path}")
    if first := coordinates[0]:
        stacked: dict[str, Any] = {name: np.stack([found[name] for found in coordinates if found]) for name in first}
        with replacing(path := output.with_suffix(".coordinates.npz")) as partial:
            np.savez(partial, **stacked)
        print(f"Wrote {path}")


def _write_picture(forecasts: list[_Forecast], output: Path, levels: Sequence[float], run: Trained) -> None:
    layout, caption = run.config.layout, f"{run.folder.resolve().name}, step {run.checkpoint.step}"
    seen = [np.where(context.clip.mask > 0, context.clip.frames, np.nan)[0] for context, _ in forecasts]  # type: ignore[operator]
    palette = Palette.fitted(layout.kind, seen)
    strips, series = [], []
    for (context, samples), frames in zip(forecasts, seen, strict=True):
        quantiles = _quantiles(samples, levels) if levels else samples[:0]
        if layout.kind == "series":
            panels = {"predicted": samples} | ({"quantiles": quantiles} if levels else {})
            series.append(Series(context.name, frames[:, 0, 0], {k: v[:, :, 0, 0] for k, v in panels.items()}))
            continue
        rows = {f"sample {number}": sample for number, sample in enumerate(samples[: 2 if levels else _SHOWN], 1)}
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
