"""The pictures of a run: sheets and GIFs in images/, and in review/ what its page plays."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from foreframe.reports import sheets
from foreframe.reports.palette import Palette
from foreframe.reports.particles import as_pictures
from foreframe.reports.plots import Series, plot_series
from foreframe.reports.sheets import Strip
from foreframe.runs.cases import Case
from foreframe.runs.folder import Config
from foreframe.utils.files import write_json

_STEPS_KEPT = 12
_SAMPLES_SHOWN = 3
Smooth = Callable[[np.ndarray], np.ndarray]


class View(NamedTuple):
    """An image for a page: a plot, or a sprite with a row of frames for each clip and label."""

    image: Image.Image
    facts: dict[str, Any]


def sheet_path(folder: Path, step: int) -> Path:
    """Where a step's sheet lies in the run's folder. Its GIF has the same stem."""
    return folder / "images" / f"step-{step:08d}.png"


def strip(case: Case, futures: Mapping[str, np.ndarray], palette: Palette) -> Strip:
    """A case's context followed by each future [horizon,H,W,C], as rows of uint8 [T,H,W,3].

    Forecasts show the truth's gaps, since nothing is learned or scored there.
    """
    gaps = np.where(np.isfinite(case.truth), 0, np.nan).astype("float32")
    return Strip(
        case.name,
        {label: palette.colour(np.concatenate([case.context, future + gaps])) for label, future in futures.items()},
        case.times(),
    )


def _futures(case: Case) -> dict[str, np.ndarray]:
    futures = {"truth": case.truth}
    for number, sample in enumerate(case.samples[:_SAMPLES_SHOWN], 1):
        futures[f"sample {number}"] = sample
    return futures


def palette_of(shown: Sequence[Case], kind: str, name: str = "") -> Palette:
    """Colours fitted to the cases' real frames alone, so that forecasts cannot change the scale."""
    return Palette.fitted(kind, (frames for case in shown for frames in (case.context, case.truth)), name=name)


def sprite(strips: Sequence[Strip], *, context: int, palettes: Mapping[str, Palette]) -> View:
    """Frames are laid out at the first clip's size, or smaller if they are larger than a tile."""
    length, height, width, _ = next(iter(strips[0].rows.values())).shape
    tile = sheets.tile_size(height, width)
    size = min(tile, (width, height))
    rows = [frames for one in strips for frames in one.rows.values()]
    image = Image.new("RGB", (length * size[0], len(rows) * size[1]))
    for row, frames in enumerate(rows):
        for time, frame in enumerate(frames):
            image.paste(Image.fromarray(frame).resize(size, Image.Resampling.BOX), (time * size[0], row * size[1]))
    keys = []
    for name, palette in palettes.items():
        if key := palette.key():
            colours = key.colours[::14] if palette.kind == "field" else key.colours
            keys.append(
                {"name": palette.name or name, "colours": colours.tolist(), "left": key.left, "right": key.right}
            )
    facts = {
        "size": size,
        "tile": tile,
        "length": length,
        "context": context,
        "keys": keys,
        "clips": [one.name for one in strips],
        "labels": list(strips[0].rows),
        "times": [one.times for one in strips],
        "gaps": palettes["values"].kind != "picture",
    }
    return View(image, facts)


def view(shown: Sequence[Case], config: Config, *, caption: str, smooth: Smooth | None = None) -> View:
    """Truth and samples, with maps of the ensemble mean's error and of the samples' spread."""
    shown, config = as_pictures(shown, config)
    if config.layout.kind == "series":
        series = [
            Series(c.name, c.context[:, 0, 0], {"predicted": c.samples[:, :, 0, 0]}, c.truth[:, 0, 0])
            for c in (shown[0], shown[-1])[: len(shown)]
        ]
        return View(plot_series(series, caption=caption, labels=config.labels), {})
    palette = palette_of(shown, config.layout.kind, config.quantity)
    error_palette = Palette("field", 0, (palette.high - palette.low) / 2, "inferno")
    strips = []
    for case in shown:
        _, rows, times = strip(case, _futures(case), palette)
        if smooth:
            smoothed = palette.colour(smooth(np.concatenate([case.context, case.truth])))
            rows = {"truth": rows["truth"], "smoothed target": smoothed} | rows
        maps = {"error": np.abs(case.samples.mean(axis=0) - case.truth), "spread": case.samples.std(axis=0)}
        flat = case._replace(context=case.context[..., :1] * 0, truth=case.truth[..., :1], times=list)
        rows |= strip(
            flat, {name: cells.mean(axis=-1, keepdims=True) for name, cells in maps.items()}, error_palette
        ).rows
        strips.append(Strip(case.name, rows, times))
    return sprite(
        strips, context=config.layout.context, palettes={"values": palette, "error and spread": error_palette}
    )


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
    sheet = page_view.image
    if config.layout.kind != "series":
        palette = palette_of(shown, config.layout.kind, config.quantity)
        strips = [strip(case, _futures(case), palette) for case in shown]
        context = config.layout.context
        sheet = sheets.sheet(strips, context=context, caption=caption, palette=palette)
        animation = sheets.animation(strips, context=context, caption=caption, palette=palette)
        sheets.save_animation(animation, path.with_suffix(".gif"))
    sheets.save_image(sheet, path)
    thin(folder, step, every=config.settings.run.save_every)
    return sheet


def thin(folder: Path, newest: int, *, every: int) -> None:
    """Keeps the newest step's pictures and about a dozen others, evenly spread over the run."""
    found = {
        path: int(match[1])
        for path in (*folder.glob("images/step-*"), *folder.glob("review/step-*"))
        if (match := re.fullmatch(r"step-(\d+)\.(png|gif|json)", path.name))
    }
    while newest > _STEPS_KEPT * every:
        every *= 2
    # The last step within each stretch of `every` steps stands for it.
    kept = {-(-step // every): step for step in sorted(found.values()) if step <= newest}
    for path, step in found.items():
        if step not in kept.values():
            path.unlink()
