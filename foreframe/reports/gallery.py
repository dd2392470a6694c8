"""The pictures of a run: sheets and GIFs in images/, and in review/ the sprite sheets that its page plays."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from foreframe.inference.cases import Case
from foreframe.reports import sheets
from foreframe.reports.colouring import Shown, clips_that_fit, strips_of, with_errors
from foreframe.reports.palette import Palette, Variables, run_palettes
from foreframe.reports.particles import as_pictures
from foreframe.reports.plots import Series, plot_series
from foreframe.reports.sheets import Strip
from foreframe.runs.folder import Config
from foreframe.utils.files import write_json

_STEPS_KEPT = 12
_SAMPLES_SHOWN = 3
_TALLEST_SPRITE = 16384  # Pixels. Browsers fail to draw far larger images.
_T = TypeVar("_T")
Smooth = Callable[[np.ndarray], np.ndarray]


class View(NamedTuple):
    """An image for a page: a plot, or a sprite with a row of frames for each strip and label."""

    image: Image.Image
    facts: dict[str, Any]


def sheet_path(folder: Path, step: int) -> Path:
    """Where a step's sheet lies in the run's folder. Its GIF has the same stem."""
    return folder / "images" / f"step-{step:08d}.png"


def step_of(path: Path) -> int | None:
    """The step that one of these pictures shows, or None for any other file."""
    return int(match[1]) if (match := re.fullmatch(r"step-(\d+)\.(png|gif|json)", path.name)) else None


def _shown(case: Case, futures: Mapping[str, np.ndarray]) -> Shown:
    """A case with these futures. They are masked where the truth is missing, since nothing is scored there."""
    known = np.isfinite(case.truth)
    futures = {label: np.where(known, future, np.nan) for label, future in futures.items()}
    return Shown(case.name, case.context, futures, case.appearance(), case.times())


def strip(case: Case, futures: Mapping[str, np.ndarray], palette: Palette) -> Strip:
    """One variable of a case: its context followed by each future [horizon,H,W,C], as rows of uint8 [T,H,W,3]."""
    return strips_of([_shown(case, futures)], [palette])[0]


def _futures(case: Case) -> dict[str, np.ndarray]:
    return {"truth": case.truth} | {f"sample {n}": sample for n, sample in enumerate(case.samples[:_SAMPLES_SHOWN], 1)}


def palette_of(shown: Sequence[Case], kind: str) -> Palette:
    """Colours for the first variable, fitted to the cases' real frames."""
    return Palette.fitted(kind, (frames for case in shown for frames in (case.context, case.truth)))


def _palettes(clips: Sequence[Shown], config: Config) -> Variables:
    """Palettes that are fitted to real frames alone, so that forecasts cannot change the scales."""
    real = [frames for clip in clips for frames in (clip.context, clip.futures["truth"])]
    return run_palettes(config, real, [clip.appearance for clip in clips])


def _subsample(clips: Sequence[_T], config: Config) -> list[_T]:
    """As many clips as fit in a picture, evenly spread from the first to the last."""
    count = min(len(clips), clips_that_fit(config.layout))
    return [clips[round(index)] for index in np.linspace(0, len(clips) - 1, count)]


def _sprite(strips: Sequence[Strip], *, context: int, note: str) -> View:
    """One image of all frames, at the first clip's size or, if that is larger, at the size of a tile."""
    length, height, width, _ = next(iter(strips[0].rows.values())).shape
    tile = sheets.tile_size(height, width)
    size = min(tile, (width, height))
    rows = [frames for one in strips for frames in one.rows.values()]
    if (shrink := _TALLEST_SPRITE / (len(rows) * size[1])) < 1:
        size = max(1, int(size[0] * shrink)), max(1, int(size[1] * shrink))
    image = Image.new("RGB", (length * size[0], len(rows) * size[1]))
    for row, frames in enumerate(rows):
        for time, frame in enumerate(frames):
            image.paste(Image.fromarray(frame).resize(size, Image.Resampling.BOX), (time * size[0], row * size[1]))
    keys = {palette: key for one in strips for palette in one.palettes if (key := _key(palette))}
    shared = [palette for palette in sheets.shared_palettes(strips) if palette in keys]
    own = [palette for palette in keys if palette not in shared]
    facts = {
        "size": size,
        "tile": tile,
        "length": length,
        "context": context,
        "keys": [keys[palette] for palette in shared],
        "variable_keys": [keys[palette] for palette in own],
        "keys_of_clips": [[own.index(palette) for palette in one.palettes if palette in own] for one in strips],
        "note": note,
        "clips": [one.name for one in strips],
        "labels": list(strips[0].rows),
        "times": [one.times for one in strips],
        "gaps": strips[0].palettes[0].kind != "picture",
    }
    return View(image, facts)


def _key(palette: Palette) -> dict[str, Any] | None:
    if not (key := palette.key()):
        return None
    colours = key.colours if palette.kind == "flow" else key.colours[:1]
    return key._asdict() | {"name": palette.name or "values", "colours": colours.tolist()}


def side_by_side(shown: Sequence[Case], futures: Sequence[Mapping[str, np.ndarray]], config: Config) -> View:
    """Each case's truth beside its forecasts [horizon,H,W,C] by name."""
    pairs = _subsample(list(zip(shown, futures, strict=True)), config)
    clips = [_shown(case, {"truth": case.truth, **forecasts}) for case, forecasts in pairs]
    palettes, left_out = _palettes(clips, config)
    return _sprite(strips_of(clips, palettes), context=config.layout.context, note=left_out)


def view(shown: Sequence[Case], config: Config, *, caption: str, smooth: Smooth | None = None) -> View:
    """Truth and samples, with maps of the ensemble mean's error and of the samples' spread."""
    shown, config = as_pictures(shown, config)
    if config.layout.kind == "series":
        series = [
            Series(c.name, c.context[:, 0, 0], {"predicted": c.samples[:, :, 0, 0]}, c.truth[:, 0, 0])
            for c in (shown[0], shown[-1])[: len(shown)]
        ]
        return View(plot_series(series, caption=caption, labels=config.labels), {})
    shown, context = _subsample(shown, config), config.layout.context
    clips = [_shown(case, _futures(case)) for case in shown]
    palettes, left_out = _palettes(clips, config)
    strips = with_errors(strips_of(clips, palettes), clips, [case.samples for case in shown])
    if smooth:
        targets = [smooth(np.concatenate([case.context, case.truth])) for case in shown]
        smoothed = [
            clip._replace(context=target[:context], futures={"smoothed target": target[context:]})
            for clip, target in zip(clips, targets, strict=True)
        ]
        strips = [
            one._replace(rows={"truth": one.rows["truth"]} | extra.rows | one.rows)
            for one, extra in zip(strips, strips_of(smoothed, palettes), strict=True)
        ]
    return _sprite(strips, context=context, note=left_out)


def sheet(shown: Sequence[Case], config: Config, *, caption: str) -> Image.Image:
    """The truth above the samples, frame by frame."""
    shown, config = as_pictures(shown, config)
    if config.layout.kind == "series":
        return view(shown, config, caption=caption).image
    strips, left_out = _strips(shown, config)
    return sheets.sheet(strips, context=config.layout.context, caption=caption, note=left_out)


def _strips(shown: Sequence[Case], config: Config) -> tuple[list[sheets.Strip], str]:
    """And the note on any variables that are left out."""
    clips = [_shown(case, _futures(case)) for case in _subsample(shown, config)]
    palettes, left_out = _palettes(clips, config)
    return strips_of(clips, palettes), left_out


def save_view(folder: Path, name: str, shown: View, caption: str) -> None:
    """Writes review/`name`.png, and beside it the JSON that tells the page how to play it."""
    sheets.save_image(shown.image, folder / "review" / f"{name}.png")
    write_json(folder / "review" / f"{name}.json", shown.facts | {"caption": caption})


def save_step(
    folder: Path, config: Config, step: int, shown: Sequence[Case], *, caption: str, smooth: Smooth | None
) -> Image.Image:
    """Writes a step's pictures, thins out those of earlier steps, and returns the sheet."""
    shown, config = as_pictures(shown, config)
    path = sheet_path(folder, step)
    page_view = view(shown, config, caption=caption, smooth=smooth)
    save_view(folder, path.stem, page_view, caption)
    image = page_view.image
    if config.layout.kind != "series":
        (strips, left_out), context = _strips(shown, config), config.layout.context
        image = sheets.sheet(strips, context=context, caption=caption, note=left_out)
        animation = sheets.animation(strips, context=context, caption=caption, note=left_out)
        sheets.save_animation(animation, path.with_suffix(".gif"))
    sheets.save_image(image, path)
    thin(folder, step, every=config.settings.run.save_every)
    return image


def thin(folder: Path, newest: int, *, every: int) -> None:
    """Keeps the newest step's pictures and about a dozen others, evenly spread over the run."""
    paths = *folder.glob("images/step-*"), *folder.glob("review/step-*")
    found = {path: step for path in paths if (step := step_of(path)) is not None}
    while newest > _STEPS_KEPT * every:
        every *= 2
    # Of each interval of `every` steps, the last one is kept.
    kept = {-(-step // every): step for step in sorted(found.values()) if step <= newest}
    for path, step in found.items():
        if step not in kept.values():
            path.unlink()
